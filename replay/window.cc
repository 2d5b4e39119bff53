#include "replay/window.h"

#include <limits>

namespace rollpack {

Window::Window(const Ring& ring, int64_t length)
    : ring_(ring), length_(length), next_(length > 1 ? ring.capacity() : 0) {}

int64_t Window::Last(int64_t stream) const {
  const auto found = streams_.find(stream);
  return found != streams_.end() && ring_.Contains(found->second.last) ? found->second.last
                                                                       : kNoRow;
}

int64_t Window::Append(int64_t stream, int64_t id) {
  Stream& state = streams_[stream];
  if (state.waiting == 0) {
    state.first = id;
  } else if (ring_.Contains(state.last)) {
    next_[ring_.SlotOf(state.last)] = id;
  }
  state.last = id;
  ++waiting_rows_;
  if (++state.waiting < length_) return kNoRow;
  state.waiting = 0;
  waiting_rows_ -= length_;
  // Rows are evicted oldest first, so a window that still has its first row is whole.
  return ring_.Contains(state.first) ? state.first : kNoRow;
}

void Window::Expand(int64_t first, std::span<int64_t> ids) const {
  for (size_t i = 0; i < ids.size(); ++i) ids[i] = i == 0 ? first : next_[ring_.SlotOf(ids[i - 1])];
}

int64_t Window::StalestStream() const {
  int64_t stalest = 0;
  int64_t oldest = std::numeric_limits<int64_t>::max();
  for (const auto& [stream, state] : streams_) {
    if (state.waiting > 0 && state.last < oldest) {
      stalest = stream;
      oldest = state.last;
    }
  }
  return stalest;
}

std::vector<int64_t> Window::Close(int64_t stream) {
  const auto closed = streams_.extract(stream);
  if (closed.empty()) return {};
  const Stream& state = closed.mapped();
  waiting_rows_ -= state.waiting;
  std::vector<int64_t> ids(ring_.Contains(state.first) ? state.waiting : 0);
  Expand(state.first, ids);
  return ids;
}

}  // namespace rollpack
