// The methods of Table that list, change and remove stored rows.

#include <algorithm>
#include <vector>

#include "replay/buffer/table.h"
#include "rollpack/schema/status.h"

namespace rollpack {

absl::Status Table::FindSlots(std::span<const int64_t> ids) {
  slots_.resize(ids.size());
  for (size_t i = 0; i < ids.size(); ++i) {
    if (ids[i] < 0 || ids[i] >= ring_.head())
      return Invalid("ids: no row ever had the id ", ids[i]);
    slots_[i] = ring_.Contains(ids[i]) ? ring_.SlotOf(ids[i]) : kNoRow;
  }
  return absl::OkStatus();
}

absl::Status Table::UpdatePriorities(std::span<const int64_t> ids,
                                     std::span<const double> priorities) {
  RETURN_IF_ERROR(CheckPriorityCount(std::ssize(priorities), std::ssize(ids)));
  RETURN_IF_ERROR(sampler_->CheckPriorities(priorities));
  RETURN_IF_ERROR(FindSlots(ids));
  for (size_t i = 0; i < ids.size(); ++i) {
    if (slots_[i] == kNoRow) {
      ++counts_.stale_updates;
      continue;
    }
    if (!is_inner_row_.empty() && is_inner_row_[slots_[i]]) ++counts_.ignored_priorities;
    sampler_->SetPriority(slots_[i], priorities[priorities.size() > 1 ? i : 0]);
  }
  return absl::OkStatus();
}

absl::StatusOr<StoredColumns> Table::PrepareUpdate(const Rows& rows) const {
  if (rows.columns.size() != spec().size())
    return Invalid("got ", rows.columns.size(), " columns for ", spec().size(), " fields");
  for (const size_t flag : assembler_->end_flags()) {
    if (rows.columns[flag].data != nullptr)
      return FieldError(spec()[flag].name, "cannot be updated, since it has cut the windows");
  }
  return CatchOutOfMemory("these rows",
                          [&] { return StoredColumns::Encode(spec(), store_.layout(), rows); });
}

absl::Status Table::Update(std::span<const int64_t> ids, const StoredColumns& stored) {
  RETURN_IF_ERROR(FindSlots(ids));
  const std::span<const Column> columns = stored.columns();
  if (!store_.HasRoomToRewrite(columns, std::ssize(ids))) {
    return absl::ResourceExhaustedError(
        "there is no room for the new frames; make the buffer with reserve_frames");
  }
  store_.guard().AwaitAllHostReads();
  counts_.stale_updates += std::ranges::count(slots_, kNoRow);
  for (size_t field = 0; field < columns.size(); ++field) {
    for (int64_t i = 0; columns[field].data != nullptr && i < std::ssize(ids); ++i) {
      if (slots_[i] != kNoRow) store_.Rewrite(slots_[i], field, columns[field][i]);
    }
  }
  return absl::OkStatus();
}

absl::Status Table::Remove(std::span<const int64_t> ids) {
  if (is_queue_) return Invalid("a Fifo's rows leave by sampling, or all at once by clear");
  RETURN_IF_ERROR(FindSlots(ids));
  std::erase(slots_, kNoRow);
  if (windows_.shape().length > 1) CutWindowsAt(slots_);
  for (const int64_t slot : slots_) {
    if (ring_.IdAt(slot) == kNoRow) continue;  // Its id was given twice.
    episodes_.CutAt(slot);
    sampler_->Remove(slot, 1);
    store_.ReleaseFrames(slot);
    ring_.Release(slot);
    ++counts_.removed;
  }
  RecountCoverage();
  evicted_at_last_window_ = counts_.evicted;
  UpdateSizes();
  return absl::OkStatus();
}

void Table::CutWindowsAt(std::span<const int64_t> leaving_slots) {
  std::vector<bool> leaves(ring_.capacity() + 1);
  for (const int64_t slot : leaving_slots) leaves[slot] = true;
  for (const int64_t stream : windows_.StreamsWaitingOn(leaves)) {
    EndWindows(stream);
    windows_.Close(stream);
  }
  // A rollout has no padding, so it cannot end early.
  for (int64_t first = 0; !windows_.shape().ends_with_episode && first < ring_.capacity();
       ++first) {
    if (!sampler_->Contains(first)) continue;
    windows_.ForEachSlot({&first, 1}, [&](int64_t slot) {
      if (leaves[slot]) sampler_->Remove(first, 1);
    });
  }
  windows_.Unlink(leaves);
}

void Table::Clear() {
  eviction_->OnClear();
  windows_.CloseAll();
  if (!is_queue_) Remove(Ids()).IgnoreError();  // These ids cannot be refused.
  UpdateSizes();
}

std::vector<int64_t> Table::Ids() const {
  std::vector<int64_t> ids;
  ids.reserve(ring_.size());
  for (int64_t i = 0; i < ring_.capacity(); ++i) {
    const int64_t id = ring_.IdAt((ring_.head_slot() + i) % ring_.capacity());
    if (id != kNoRow) ids.push_back(id);
  }
  if (!std::ranges::is_sorted(ids)) std::ranges::sort(ids);
  return ids;
}

absl::StatusOr<std::vector<std::vector<int64_t>>> Table::Episodes() const {
  ASSIGN_OR_RETURN(const FieldRoles roles, FieldRoles::Create(spec(), options_.roles));
  ASSIGN_OR_RETURN(const FieldRoles::EndFlags flags, roles.Ends());
  const std::vector<int64_t> ids = Ids();
  std::vector<int64_t> slots(ids.size());
  std::ranges::transform(ids, slots.begin(), [&](int64_t id) { return ring_.SlotOf(id); });
  std::vector<bool> ends(ids.size());
  for (const size_t flag : flags.all()) {
    const DType dtype = spec()[flag].dtype;
    std::vector<std::byte> values(ids.size() * SizeOf(dtype));
    const Gatherer::Fetch fetch = {flag, values.data()};
    Gatherer().Split(store_, slots, {&fetch, 1});
    for (size_t i = 0; i < ids.size(); ++i) {
      if (IsSet(&values[i * SizeOf(dtype)], dtype)) ends[i] = true;
    }
  }
  return episodes_.Group(ids, ends);
}

}  // namespace rollpack
