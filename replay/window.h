// Follows each stream through the interleaved rows. Single-threaded, and knows nothing of bytes.
#ifndef ROLLPACK_REPLAY_WINDOW_H_
#define ROLLPACK_REPLAY_WINDOW_H_

#include <cstdint>
#include <span>
#include <unordered_map>
#include <vector>

#include "replay/ring.h"

namespace rollpack {

// Cuts streams into windows of a fixed number of rows.
class Window {
 public:
  // `ring` must outlive the window.
  Window(const Ring& ring, int64_t length);

  int64_t length() const { return length_; }
  // The stream's newest row if it is still held, or kNoRow.
  int64_t Last(int64_t stream) const;
  // Adds a row to its stream. Returns the first row of the window that it completes, or kNoRow.
  int64_t Append(int64_t stream, int64_t id);
  // Writes the first `ids.size()` rows of the window that starts at `first`.
  void Expand(int64_t first, std::span<int64_t> ids) const;

  // Rows that wait for their window to be completed.
  int64_t waiting_rows() const { return waiting_rows_; }
  // Of the streams with waiting rows, the one that has been silent longest. Needs such rows.
  int64_t StalestStream() const;
  // Forgets a stream, so that its number starts a new one. Returns its waiting rows.
  std::vector<int64_t> Close(int64_t stream);

 private:
  struct Stream {
    int64_t first = kNoRow;  // Of the unfinished window.
    int64_t last = kNoRow;
    int64_t waiting = 0;
  };

  const Ring& ring_;
  int64_t length_;
  std::unordered_map<int64_t, Stream> streams_;
  std::vector<int64_t> next_;  // For each slot, the row that follows it in its window.
  int64_t waiting_rows_ = 0;
};

}  // namespace rollpack

#endif  // ROLLPACK_REPLAY_WINDOW_H_
