// Follows each stream through the interleaved rows. Single-threaded, and knows nothing of bytes.
#ifndef ROLLPACK_REPLAY_WINDOW_H_
#define ROLLPACK_REPLAY_WINDOW_H_

#include <algorithm>
#include <cstdint>
#include <optional>
#include <span>
#include <unordered_map>
#include <utility>
#include <vector>

#include "replay/archive.h"
#include "replay/large_vector.h"
#include "replay/ring.h"
#include "rollpack/replay_options.h"

namespace rollpack {

// Every kind of window is up to `length` rows of one stream, and a new one starts every `stride`.
struct WindowShape {
  int64_t length = 1;
  int64_t stride = 1;
  bool ends_with_episode = false;

  static WindowShape Of(const WindowOptions& options);
};

class Window {
 public:
  struct Stream {
    int64_t last = kNoRow;
    std::vector<int64_t> waiting;  // Ids, from the first row of the oldest unfinished window on.
    int64_t gap = 0;               // Rows to pass over before the next window starts.
  };

  // `ring` must outlive the window.
  Window(const Ring& ring, WindowShape shape);

  const WindowShape& shape() const { return shape_; }
  // Stands for a row that a short window lacks.
  int64_t padding() const { return ring_.capacity(); }

  // Valid until the next Close or ForgetEmptyStreams.
  Stream& Open(int64_t number) {
    Stream& stream = streams_[number];
    __builtin_prefetch(stream.waiting.data() + stream.waiting.size(), /*for writing*/ 1);
    return stream;
  }
  // A caller may number every episode anew, so once they are many, streams that have no rows left
  // are forgotten.
  void ForgetEmptyStreams();

  // Adds a row to its stream. Calls `complete(ids)` for each window that this completes, unless it
  // has lost rows to eviction, and then `pass(id)` for each row that no later window will include.
  // `cut` says that the windows end with this row, as its episode does.
  template <typename Complete, typename Pass>
  void Append(Stream& stream, int64_t id, bool cut, Complete complete, Pass pass) {
    Link(stream, id);
    std::vector<int64_t>& waiting = stream.waiting;
    if (stream.gap > 0) {
      --stream.gap;
      pass(id);
    } else {
      waiting.push_back(id);
      ++waiting_rows_;
    }
    while (std::ssize(waiting) == shape_.length || (cut && !waiting.empty())) {
      // Rows are evicted oldest first, so a window that still has its first row is whole.
      if (waiting.front() == id || ring_.Contains(waiting.front())) complete(std::span(waiting));
      const int64_t passed = std::min(shape_.stride, std::ssize(waiting));
      for (int64_t i = 0; i < passed; ++i) pass(waiting[i]);
      waiting.erase(waiting.begin(), waiting.begin() + passed);
      waiting_rows_ -= passed;
      stream.gap = shape_.stride - passed;
    }
    if (cut) stream.gap = 0;
  }

  // From the slots of complete windows' first rows, the slots of all their rows: `length` each.
  void Expand(std::span<const int64_t> firsts, std::span<int64_t> slots) const;

  // Rows that wait for a window to be completed.
  int64_t waiting_rows() const { return waiting_rows_; }
  // Of the streams with waiting rows, the one that has been silent longest. Needs such rows.
  int64_t StalestStream() const;
  // Forgets a stream, so that its number starts a new one. Returns its waiting rows.
  std::vector<int64_t> Close(int64_t stream);

  // Streams are not saved: after a load, every row starts a new one.
  void Save(ArchiveWriter& out) const;
  void Load(ArchiveReader& in);

 private:
  void Link(Stream& stream, int64_t id) {
    const int64_t last = std::exchange(stream.last, id);
    if (next_.empty()) return;
    const auto slot = static_cast<int32_t>(ring_.SlotOf(id));
    next_[slot] = static_cast<int32_t>(padding());
    if (!stream.waiting.empty() && ring_.Contains(last)) next_[ring_.SlotOf(last)] = slot;
  }

  const Ring& ring_;
  WindowShape shape_;
  std::unordered_map<int64_t, Stream> streams_;
  LargeVector<int32_t> next_;  // For each slot, the slot that follows in its windows, or padding.
  int64_t waiting_rows_ = 0;
};

}  // namespace rollpack

#endif  // ROLLPACK_REPLAY_WINDOW_H_
