// Follows each stream through the buffer's interleaved rows, and finds its complete windows. It
// works on ids and slots, never on the rows' bytes. The buffer's lock guards it.
#ifndef ROLLPACK_REPLAY_WINDOWS_WINDOW_TRACKER_H_
#define ROLLPACK_REPLAY_WINDOWS_WINDOW_TRACKER_H_

#include <algorithm>
#include <cstdint>
#include <optional>
#include <span>
#include <unordered_map>
#include <utility>
#include <vector>

#include "replay/files/archive.h"
#include "replay/store/large_vector.h"
#include "replay/store/ring.h"
#include "rollpack/replay_options.h"

namespace rollpack {

// Every kind of window is up to `length` rows of one stream, and a new window starts every `stride`
// rows.
struct WindowShape {
  int64_t length = 1;
  int64_t stride = 1;
  bool ends_with_episode = false;
  bool has_time_axis = false;  // A batch holds all rows of the window, and not one transition.
  int64_t burn_in = 0;

  static WindowShape Of(const ReplayOptions& options);
};

class WindowTracker {
 public:
  struct Stream {
    int64_t last = kNoRow;
    // The ids of the stream's rows, from the start of its oldest unfinished window.
    std::vector<int64_t> waiting;
    int64_t gap = 0;  // Rows to pass over before the next window starts.
    bool last_ends_episode = false;
  };

  // `ring` must outlive the tracker.
  WindowTracker(const Ring& ring, WindowShape shape);

  const WindowShape& shape() const { return shape_; }
  // The slot that stands for the missing rows of a short window.
  int64_t padding_slot() const { return ring_.capacity(); }

  // Finds or creates a stream. The reference is valid until the next Close or ForgetEmptyStreams.
  Stream& Open(int64_t number) {
    Stream& stream = streams_[number];
    __builtin_prefetch(stream.waiting.data() + stream.waiting.size(), /*for writing*/ 1);
    return stream;
  }
  // Opens these streams, with room for a row in each. If that throws, the new streams are freed.
  void Reserve(std::span<const int64_t> numbers);
  // Forgets the streams that have no rows left in the buffer, once there are many streams.
  // Otherwise a caller that gives each episode a new stream number would leak memory.
  void ForgetEmptyStreams();

  // Adds a row to its stream. For each window that the row completes, calls `complete(ids)`, unless
  // the window has lost rows to eviction. Then calls `pass(ids)` with the rows that no later window
  // will include. `ends_episode` makes all unfinished windows end with this row.
  template <typename Complete, typename Pass>
  void Append(Stream& stream, int64_t id, bool ends_episode, Complete complete, Pass pass) {
    Link(stream, id);
    std::vector<int64_t>& waiting = stream.waiting;
    if (stream.gap > 0) {
      --stream.gap;
      pass(std::span(&id, 1));
    } else {
      waiting.push_back(id);
      ++waiting_rows_;
    }
    stream.last_ends_episode = ends_episode;
    CompleteWindows(stream, ends_episode, complete, pass);
  }
  // Ends a stream's unfinished windows with its last row, as the end of an episode does.
  template <typename Complete, typename Pass>
  void EndWindows(int64_t number, Complete complete, Pass pass) {
    const auto found = streams_.find(number);
    if (found == streams_.end() || !ring_.Contains(found->second.last)) return;
    CompleteWindows(found->second, /*ends_episode=*/true, complete, pass);
  }
  // The id of the row that starts the latest window which the stream's next row will join. It is
  // kNoRow if that row will start a window, or lie in none.
  int64_t StartOfOpenWindow(const Stream& stream) const {
    const int64_t position = std::ssize(stream.waiting) % shape_.stride;
    return position == 0 ? kNoRow : stream.waiting[stream.waiting.size() - position];
  }

  // Given the first slot of each of some complete windows, returns the slots of all their rows,
  // `burn_in` + `length` for each window. The result is valid until the next call.
  std::span<const int64_t> SlotsOfWindows(std::span<const int64_t> first_slots);

  // Calls `visit` with the slot of each row of these windows. Allocates nothing, so it cannot fail.
  template <typename Visit>
  void ForEachSlot(std::span<const int64_t> first_slots, Visit visit) const {
    for (int64_t slot : first_slots) {
      visit(slot);
      for (int64_t t = 1; t < shape_.length && (slot = next_slots_[slot]) != padding_slot(); ++t)
        visit(slot);
    }
  }

  // How many rows are in unfinished windows.
  int64_t waiting_rows() const { return waiting_rows_; }
  // Returns the stream that has gone longest without a new row, among those with waiting rows.
  // waiting_rows() must be above 0.
  int64_t StalestStream();
  // Whether a stream has rows in the buffer that wait for their window.
  bool IsUnfinished(int64_t stream) const;
  // Forgets a stream, so that its number starts a new stream. Returns the ids of its waiting rows.
  std::vector<int64_t> Close(int64_t stream);

  void CloseAll();

  // For rows that are about to be removed. `leaves` has a flag for each slot and for the padding.
  // The first returns the streams that such rows wait in. The second ends every window before them.
  std::vector<int64_t> StreamsWaitingOn(const std::vector<bool>& leaves) const;
  void Unlink(const std::vector<bool>& leaves);

  // Saves only the links between rows. Streams are not saved, so each starts anew after a load.
  void Save(ArchiveWriter& out) const;
  void Load(ArchiveReader& in);
  // The open streams as a list of numbers, from which Reopen continues them after a load. Reopen
  // returns false if the list is malformed.
  std::vector<int64_t> ListStreams() const;
  bool Reopen(std::span<const int64_t> list);
  std::vector<int64_t> WaitingIds() const;

 private:
  template <typename Complete, typename Pass>
  void CompleteWindows(Stream& stream, bool ends_episode, Complete complete, Pass pass) {
    std::vector<int64_t>& waiting = stream.waiting;
    while (std::ssize(waiting) == shape_.length || (ends_episode && !waiting.empty())) {
      // Rows are evicted oldest first, so a window that still has its first row is whole.
      if (waiting.front() == stream.last || ring_.Contains(waiting.front()))
        complete(std::span(waiting));
      const int64_t passed = std::min(shape_.stride, std::ssize(waiting));
      pass(std::span(waiting).first(passed));
      waiting.erase(waiting.begin(), waiting.begin() + passed);
      waiting_rows_ -= passed;
      stream.gap = shape_.stride - passed;
    }
    if (ends_episode) stream.gap = 0;
  }

  // The slot of the row before this one in its episode, or the padding slot if that row is gone.
  int64_t SlotBefore(int64_t slot) const;

  void Link(Stream& stream, int64_t id) {
    const int64_t last = std::exchange(stream.last, id);
    if (!previous_slots_.empty()) {
      const bool continues = !stream.last_ends_episode && ring_.Contains(last);
      previous_slots_[ring_.SlotOf(id)] =
          static_cast<int32_t>(continues ? ring_.SlotOf(last) : padding_slot());
    }
    if (next_slots_.empty()) return;
    const auto slot = static_cast<int32_t>(ring_.SlotOf(id));
    next_slots_[slot] = static_cast<int32_t>(padding_slot());
    if (!stream.waiting.empty() && ring_.Contains(last)) next_slots_[ring_.SlotOf(last)] = slot;
  }

  const Ring& ring_;
  WindowShape shape_;
  std::unordered_map<int64_t, Stream> streams_;
  // For each slot, the slot of the next row in the same window, or padding().
  LargeVector<int32_t> next_slots_;
  // With burn-in, where the row before each row was put. That slot may hold a newer row by now.
  LargeVector<int32_t> previous_slots_;
  int64_t waiting_rows_ = 0;
  // Streams by their last row, oldest last, as StalestStream once sorted them. Any stream that has
  // had a row since then is newer than all of these.
  std::vector<std::pair<int64_t, int64_t>> by_staleness_;
  std::vector<int64_t> slots_;  // What SlotsOfWindows returns.
};

}  // namespace rollpack

#endif  // ROLLPACK_REPLAY_WINDOWS_WINDOW_TRACKER_H_
