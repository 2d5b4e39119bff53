#include "replay/windows/window_tracker.h"

#include <functional>
#include <utility>

namespace rollpack {

WindowShape WindowShape::Of(const ReplayOptions& options) {
  if (const auto* rollout = std::get_if<Rollout>(&options.window))
    return {.length = rollout->length, .stride = rollout->length, .has_time_axis = true};
  if (const auto* steps = std::get_if<NStep>(&options.window))
    return {.length = steps->n, .ends_with_episode = true};
  if (const auto* sequence = std::get_if<Sequence>(&options.window))
    return {sequence->length, sequence->stride, true, true, sequence->burn_in};
  if (const auto* hindsight = std::get_if<Hindsight>(&options.window))
    return {.length = std::min(hindsight->horizon, options.capacity), .ends_with_episode = true};
  return {};
}

WindowTracker::WindowTracker(const Ring& ring, WindowShape shape)
    : ring_(ring),
      shape_(shape),
      next_slots_(shape.length > 1 ? ring.capacity() + 1 : 0, static_cast<int32_t>(padding_slot())),
      previous_slots_(shape.burn_in > 0 ? ring.capacity() + 1 : 0,
                      static_cast<int32_t>(padding_slot())) {}

void WindowTracker::Reserve(std::span<const int64_t> numbers) {
  std::unordered_map<int64_t, Stream> added;
  for (const int64_t number : numbers) {
    const auto known = streams_.find(number);
    std::vector<int64_t>& waiting =
        (known != streams_.end() ? known->second : added[number]).waiting;
    if (waiting.size() == waiting.capacity()) waiting.reserve(2 * waiting.size() + 1);
  }
  streams_.merge(added);
}

void WindowTracker::ForgetEmptyStreams() {
  constexpr int64_t kAlwaysKept = 1 << 16;
  if (std::ssize(streams_) <= 2 * ring_.size() + kAlwaysKept) return;
  std::erase_if(streams_, [&](const auto& entry) {
    if (ring_.Contains(entry.second.last)) return false;
    waiting_rows_ -= std::ssize(entry.second.waiting);
    return true;
  });
}

// The windows of a chunk follow their links together, one step at a time, so that their cache
// misses overlap.
std::span<const int64_t> WindowTracker::SlotsOfWindows(std::span<const int64_t> first_slots) {
  constexpr size_t kChunk = 64;
  const size_t first = shape_.burn_in;
  const size_t length = first + shape_.length;
  if (length == 1) return first_slots;
  ResizeScratch(slots_, first_slots.size() * length);
  const std::span<int64_t> slots = slots_;
  for (size_t begin = 0; begin < first_slots.size(); begin += kChunk) {
    const size_t end = std::min(begin + kChunk, first_slots.size());
    for (size_t i = begin; i < end; ++i) slots[i * length + first] = first_slots[i];
    for (size_t t = first; t > 0; --t) {
      for (size_t i = begin; i < end; ++i)
        slots[i * length + t - 1] = SlotBefore(slots[i * length + t]);
    }
    for (size_t t = first + 1; t < length; ++t) {
      for (size_t i = begin; i < end; ++i)
        slots[i * length + t] = next_slots_[slots[i * length + t - 1]];
    }
  }
  return slots;
}

int64_t WindowTracker::SlotBefore(int64_t slot) const {
  const int64_t before = previous_slots_[slot];
  if (before == padding_slot()) return before;
  const int64_t id = ring_.IdAt(before);
  return id != kNoRow && id < ring_.IdAt(slot) ? before : padding_slot();
}

int64_t WindowTracker::StalestStream() {
  while (true) {
    for (; !by_staleness_.empty(); by_staleness_.pop_back()) {
      const auto [last, stream] = by_staleness_.back();
      const auto found = streams_.find(stream);
      if (found != streams_.end() && found->second.last == last) return stream;
    }
    for (const auto& [stream, state] : streams_) {
      if (!state.waiting.empty()) by_staleness_.emplace_back(state.last, stream);
    }
    std::ranges::sort(by_staleness_, std::greater());
  }
}

bool WindowTracker::IsUnfinished(int64_t stream) const {
  const auto found = streams_.find(stream);
  return found != streams_.end() && !found->second.waiting.empty() &&
         ring_.Contains(found->second.last);
}

std::vector<int64_t> WindowTracker::Close(int64_t stream) {
  auto closed = streams_.extract(stream);
  if (closed.empty()) return {};
  waiting_rows_ -= std::ssize(closed.mapped().waiting);
  return std::move(closed.mapped().waiting);
}

void WindowTracker::CloseAll() {
  streams_.clear();
  waiting_rows_ = 0;
}

std::vector<int64_t> WindowTracker::StreamsWaitingOn(const std::vector<bool>& leaves) const {
  const auto is_leaving = [&](int64_t id) {
    return ring_.Contains(id) && leaves[ring_.SlotOf(id)];
  };
  std::vector<int64_t> numbers;
  for (const auto& [number, stream] : streams_) {
    if (std::ranges::any_of(stream.waiting, is_leaving)) numbers.push_back(number);
  }
  std::ranges::sort(numbers);
  return numbers;
}

void WindowTracker::Unlink(const std::vector<bool>& leaves) {
  for (int32_t& next : next_slots_) {
    if (leaves[next]) next = static_cast<int32_t>(padding_slot());
  }
}

std::vector<int64_t> WindowTracker::ListStreams() const {
  std::vector<int64_t> list;
  for (const auto& [number, stream] : streams_) {
    list.insert(list.end(), {number, stream.last, stream.gap, stream.last_ends_episode ? 1 : 0,
                             std::ssize(stream.waiting)});
    list.insert(list.end(), stream.waiting.begin(), stream.waiting.end());
  }
  return list;
}

std::vector<int64_t> WindowTracker::WaitingIds() const {
  std::vector<int64_t> ids;
  for (const auto& [number, stream] : streams_)
    ids.insert(ids.end(), stream.waiting.begin(), stream.waiting.end());
  return ids;
}

bool WindowTracker::Reopen(std::span<const int64_t> list) {
  constexpr int64_t kFixed = 5;  // The numbers of a stream that come before its waiting rows.
  while (std::ssize(list) >= kFixed) {
    const int64_t count = list[kFixed - 1];
    if (count < 0 || count >= shape_.length || count > std::ssize(list) - kFixed) break;
    const std::span<const int64_t> waiting = list.subspan(kFixed, count);
    streams_[list[0]] = {list[1], {waiting.begin(), waiting.end()}, list[2], list[3] != 0};
    waiting_rows_ += count;
    list = list.subspan(kFixed + count);
  }
  return list.empty();
}

void WindowTracker::Save(ArchiveWriter& out) const {
  for (const LargeVector<int32_t>* links : {&next_slots_, &previous_slots_}) {
    for (int64_t slot = 0; slot + 1 < std::ssize(*links); ++slot) {
      if (ring_.IdAt(slot) != kNoRow) out.Integer((*links)[slot]);
    }
  }
}

void WindowTracker::Load(ArchiveReader& in) {
  for (LargeVector<int32_t>* links : {&next_slots_, &previous_slots_}) {
    for (int64_t slot = 0; slot + 1 < std::ssize(*links); ++slot) {
      if (ring_.IdAt(slot) != kNoRow)
        (*links)[slot] = static_cast<int32_t>(in.Integer(0, padding_slot()));
    }
  }
}

}  // namespace rollpack
