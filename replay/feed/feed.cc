#include "replay/feed/feed.h"

#include <algorithm>
#include <utility>

#include "replay/feed/upload_block.h"
#include "rollpack/replay/sampler_traits.h"
#include "rollpack/schema/status.h"

namespace rollpack {
namespace {

// The automatic route mirrors the store only if that leaves most of the device to the model.
constexpr int64_t kFreeOverMirror = 4;
// A kernel's read across the link takes as long for any row up to about half this many bytes.
constexpr int64_t kLongRow = 1024;
// Even so, it reads this many short rows sooner than the host would gather them.
constexpr int64_t kFewRows = 512;

// Fills the upload block's list of rows. `position(i)` is where the kernel finds entry i's row.
template <typename Position>
void WriteRowList(const Block& upload, std::span<const int64_t> slots, int64_t padding_slot,
                  Position position) {
  const std::span<int32_t> list = upload.values<int32_t>(upload_block::kRowList);
  for (size_t i = 0; i < slots.size(); ++i) {
    list[i] = slots[i] == padding_slot ? UnpackJob::kPadding : static_cast<int32_t>(position(i));
  }
}

void CountSent(const Feed::BatchKind& kind, BatchSlot& slot, CopyCounts sent) {
  slot.sent = sent;
  kind.transfers += sent.copies;
  kind.bytes += sent.bytes;
}

int64_t OffsetOf(const Block& upload, const char* field) {
  return upload.offset(*upload.spec().Find(field));
}

// Tells the kernel that it finds the upload block at `address`.
void UseUploadAt(const std::byte* address, const Block& upload, UnpackJob& job) {
  job.computed_fields = address + upload.offset(upload_block::kFirstComputedField);
  job.list = reinterpret_cast<const int32_t*>(address + OffsetOf(upload, upload_block::kRowList));
}

}  // namespace

absl::StatusOr<Batch> Feed::Lease(const BatchKind& kind, int64_t windows,
                                  const DeviceWait& wait) const {
  return kind.slots->Lease(windows, wait, [&] {
    if (kind.host) return CreateBatchSlot(kind.host, store_, kind.plan, Route::kStaged, windows);
    return CreateBatchSlot(device_, store_, kind.plan, RouteFor(kind.plan, windows), windows);
  });
}

absl::Status Feed::Send(const BatchKind& kind, const Batch& batch, const ChosenRows& rows,
                        std::unique_lock<std::mutex> lock) {
  BatchSlot& slot = SlotPool::SlotOf(batch);
  // On the CPU nothing crosses a link, and the gather counts as the batch's one transfer.
  if (device_->is_host()) CountSent(kind, slot, {.copies = 1});
  if (!slot.unpacking) {
    GatherUnlocked(kind.plan, slot, rows, lock,
                   [&](Gatherer::Positions some) { SplitIntoFields(kind.plan, slot, some); });
    return absl::OkStatus();
  }

  const CopyCounts before = CopiesOfThisThread();
  UnpackJob job = slot.unpacking->job;
  const absl::StatusOr<int64_t> read_by_kernels = slot.route == Route::kStaged
                                                      ? SendStaged(kind.plan, slot, rows, lock, job)
                                                      : SendRowList(slot, rows.slots, job);
  absl::Status status = read_by_kernels.ok() ? Unpack(slot, job) : read_by_kernels.status();
  if (!device_->is_host()) {
    const CopyCounts after = CopiesOfThisThread();
    CountSent(kind, slot,
              {after.copies - before.copies,
               after.bytes - before.bytes + (status.ok() ? *read_by_kernels : 0)});
  }
  RETURN_IF_ERROR(slot.copied->Record(stream_.get()));  // Also if only a part was queued.
  return status;
}

// The staged route: the host gathers the rows into the upload block, and one copy sends it.
absl::StatusOr<int64_t> Feed::SendStaged(const GatherPlan& plan, BatchSlot& slot,
                                         const ChosenRows& rows, std::unique_lock<std::mutex>& lock,
                                         UnpackJob& job) {
  const int64_t start = OffsetOf(slot.upload, upload_block::kStagedRows);
  job.rows = slot.unpacking->upload_on_device.packed().data() + start;
  if (const SlotRun run = slot.unpacking->plan_sent ? FindRun(rows.slots) : SlotRun{};
      run.count > 0) {
    return SendRun(slot, rows.slots, run, job);
  }
  int64_t staged = 0;
  GatherUnlocked(plan, slot, rows, lock, [&](Gatherer::Positions some) {
    staged = gatherer_.Stage(store_, plan, slot.row_slots, some,
                             slot.upload.packed().data() + start, staged);
  });
  WriteRowList(slot.upload, slot.row_slots, store_.padding_slot(), [](size_t i) { return i; });
  job.frames_follow_rows = true;
  RETURN_IF_ERROR(SendUpload(slot, start + staged, job));
  return 0;
}

// Staged rows that lie side by side need no gather. The one copy takes them straight from the
// store, and the kernel reads the rest of the upload block across the link.
absl::StatusOr<int64_t> Feed::SendRun(BatchSlot& slot, std::span<const int64_t> slots, SlotRun run,
                                      UnpackJob& job) {
  WriteRowList(slot.upload, slots, store_.padding_slot(),
               [&](size_t i) { return slots[i] - run.first; });
  UseUploadAt(slot.unpacking->mapped_upload, slot.upload, job);
  store_.guard().StartDeviceRead(slot.copied, slots);
  const int64_t start = OffsetOf(slot.upload, upload_block::kStagedRows);
  RETURN_IF_ERROR(device_->Copy(slot.unpacking->upload_on_device.packed().data() + start,
                                store_.Row(run.first), run.count * job.row_bytes, stream_.get()));
  return start - slot.upload.offset(upload_block::kFirstComputedField);
}

// The mapped and resident routes: only the list of rows is sent. The kernel reads the rows from the
// pinned store, or from its mirror on the device.
absl::StatusOr<int64_t> Feed::SendRowList(BatchSlot& slot, std::span<const int64_t> slots,
                                          UnpackJob& job) {
  WriteRowList(slot.upload, slots, store_.padding_slot(), [&](size_t i) { return slots[i]; });
  RETURN_IF_ERROR(SendUpload(slot, std::ssize(slot.upload.packed()), job));
  if (slot.route == Route::kResident) {
    job.rows = mirror_->rows();
    return mirror_->Update(slot, stream_.get());
  }
  job.rows = mapped_;
  job.across_link = true;
  store_.guard().StartDeviceRead(slot.copied, slots);
  return slot.unpacking->stored_bytes;
}

absl::Status Feed::SendUpload(BatchSlot& slot, int64_t end, UnpackJob& job) {
  BatchSlot::Unpacking& unpacking = *slot.unpacking;
  std::byte* const sent = unpacking.upload_on_device.packed().data();
  UseUploadAt(sent, slot.upload, job);
  const int64_t begin =
      unpacking.plan_sent ? slot.upload.offset(upload_block::kFirstComputedField) : 0;
  RETURN_IF_ERROR(
      device_->Copy(sent + begin, slot.upload.packed().data() + begin, end - begin, stream_.get()));
  unpacking.plan_sent = true;
  return absl::OkStatus();
}

absl::Status Feed::Unpack(const BatchSlot& slot, const UnpackJob& job) {
  // Only the kernel writes the batch's block, so only the kernel waits for its previous readers.
  for (const BatchSlot::Consumer& consumer : slot.consumers) {
    RETURN_IF_ERROR(consumer.consumed->Precede(stream_.get()));
  }
  return device_->Unpack(job, stream_.get());
}

void Feed::GatherUnlocked(const GatherPlan& plan, BatchSlot& slot, const ChosenRows& rows,
                          std::unique_lock<std::mutex>& lock,
                          absl::FunctionRef<void(Gatherer::Positions)> gather) {
  slot.row_slots.assign(rows.slots.begin(), rows.slots.end());
  const RowGuard::HostRead read = store_.guard().StartHostRead(
      rows.stay_in_store ? std::span<const int64_t>() : rows.slots, rows.next_slot);
  lock.unlock();
  read.AwaitTurn();
  if (read.stages() == 1) return gather({});

  // A position is gathered in the earliest stage that one of its rows belongs to.
  const size_t list_size = slot.row_slots.size() / plan.lists;
  for (std::vector<int32_t>& positions : positions_by_stage_) positions.clear();
  for (size_t position = 0; position < list_size; ++position) {
    uint32_t stage = read.stages();
    for (size_t entry = position; entry < slot.row_slots.size(); entry += list_size) {
      stage = std::min(stage, read.StageOf(slot.row_slots[entry]));
    }
    positions_by_stage_[stage].push_back(static_cast<int32_t>(position));
  }
  for (uint32_t stage = 0; stage < read.stages(); ++stage) {
    if (stage > 0) read.FinishStage(stage - 1);
    if (!positions_by_stage_[stage].empty()) gather(positions_by_stage_[stage]);
  }
}

void Feed::SplitIntoFields(const GatherPlan& plan, const BatchSlot& slot,
                           Gatherer::Positions positions) {
  const size_t list_size = slot.row_slots.size() / plan.lists;
  for (int64_t list = 0; list < plan.lists; ++list) {
    fetches_.clear();
    for (const GatherPlan::Fetch& fetch : plan.fetches) {
      if (fetch.list == list) fetches_.push_back({fetch.field, slot.block.data(fetch.field)});
    }
    gatherer_.Split(store_, std::span(slot.row_slots).subspan(list * list_size, list_size),
                    fetches_, positions);
  }
}

Feed::SlotRun Feed::FindRun(std::span<const int64_t> slots) {
  const int64_t padding_slot = store_.padding_slot();
  int64_t first = padding_slot;
  int64_t last = -1;
  for (const int64_t at : slots) {
    first = std::min(first, at);
    last = std::max(last, at == padding_slot ? last : at);
  }
  if (last < 0 || last - first >= std::ssize(slots) || !store_.layout().pools.empty() ||
      !store_.is_pinned())
    return {};
  // Only the batch's own rows are protected, so no other row may lie between them.
  is_in_batch_.assign(last - first + 1, 0);
  for (const int64_t at : slots) {
    if (at != padding_slot) is_in_batch_[at - first] = 1;
  }
  return std::ranges::count(is_in_batch_, 0) > 0 ? SlotRun{} : SlotRun{first, last - first + 1};
}

Route Feed::RouteFor(const GatherPlan& plan, int64_t windows) const {
  if (route_ != Route::kAuto) return route_;
  const int64_t rows = plan.lists * plan.length;
  const bool long_rows = Gatherer::MaxStagedBytes(store_.layout(), plan) >= rows * kLongRow;
  return long_rows || windows <= kFewRows / rows ? Route::kMapped : Route::kStaged;
}

absl::StatusOr<std::unique_ptr<Feed>> Feed::Create(const ReplayOptions& options, Store& store) {
  // The feed's kernels are short, and must not queue behind a long training kernel.
  ASSIGN_OR_RETURN(OwnedStream stream, options.device->CreateStream(Device::Priority::kHigh));
  std::unique_ptr<Feed> feed(new Feed(options, store, std::move(stream)));
  RETURN_IF_ERROR(feed->ChooseRoute(options.sampler));
  return feed;
}

Feed::Feed(const ReplayOptions& options, Store& store, OwnedStream stream)
    : device_(options.device),
      store_(store),
      stream_(std::move(stream)),
      route_(options.route),
      gatherer_(options.gather_threads) {}

Feed::~Feed() { device_->Synchronize(stream_.get()).IgnoreError(); }

absl::Status Feed::ChooseRoute(const SamplerOptions& sampler) {
  // A queue's rows cross the link once on any route, and often lie side by side.
  if (route_ == Route::kAuto &&
      (device_->is_host() || DeliversOnce(sampler) || !store_.is_pinned()))
    route_ = Route::kStaged;
  if (route_ == Route::kStaged) return absl::OkStatus();
  if (!store_.is_pinned()) {
    return Invalid("route: a device cannot read a store that is mapped from a file, or that has a ",
                   "compressed field or one of varying length; use staged or auto");
  }
  ASSIGN_OR_RETURN(mapped_, device_->Map(store_.Row(0)));
  if (route_ == Route::kAuto) {
    ASSIGN_OR_RETURN(const int64_t free, device_->FreeBytes());
    if (store_.allocated_bytes() <= free / kFreeOverMirror) route_ = Route::kResident;
  }
  if (route_ != Route::kResident) return absl::OkStatus();
  ASSIGN_OR_RETURN(mirror_, StoreMirror::Create(device_, store_, mapped_));
  return absl::OkStatus();
}

}  // namespace rollpack
