#include "replay/window.h"

#include <limits>
#include <utility>

namespace rollpack {

WindowShape WindowShape::Of(const WindowOptions& options) {
  if (const auto* rollout = std::get_if<Rollout>(&options)) {
    return {rollout->length, rollout->length, false};
  }
  if (const auto* steps = std::get_if<NStep>(&options)) return {steps->n, 1, true};
  if (const auto* sequence = std::get_if<Sequence>(&options)) {
    return {sequence->length, sequence->stride, true};
  }
  return {};
}

Window::Window(const Ring& ring, WindowShape shape)
    : ring_(ring),
      shape_(shape),
      next_(shape.length > 1 ? ring.capacity() + 1 : 0, static_cast<int32_t>(padding())) {}

void Window::ForgetEmptyStreams() {
  constexpr int64_t kAlwaysKept = 1 << 16;
  if (std::ssize(streams_) <= 2 * ring_.size() + kAlwaysKept) return;
  std::erase_if(streams_, [&](const auto& entry) {
    if (ring_.Contains(entry.second.last)) return false;
    waiting_rows_ -= std::ssize(entry.second.waiting);
    return true;
  });
}

// All windows advance together, so that their cache misses overlap.
void Window::Expand(std::span<const int64_t> firsts, std::span<int64_t> slots) const {
  constexpr size_t kChunk = 64;
  const size_t length = shape_.length;
  for (size_t begin = 0; begin < firsts.size(); begin += kChunk) {
    const size_t end = std::min(begin + kChunk, firsts.size());
    for (size_t i = begin; i < end; ++i) slots[i * length] = firsts[i];
    for (size_t t = 1; t < length; ++t) {
      for (size_t i = begin; i < end; ++i) slots[i * length + t] = next_[slots[i * length + t - 1]];
    }
  }
}

int64_t Window::StalestStream() const {
  int64_t stalest = 0;
  int64_t oldest = std::numeric_limits<int64_t>::max();
  for (const auto& [stream, state] : streams_) {
    if (!state.waiting.empty() && state.last < oldest) {
      stalest = stream;
      oldest = state.last;
    }
  }
  return stalest;
}

std::vector<int64_t> Window::Close(int64_t stream) {
  auto closed = streams_.extract(stream);
  if (closed.empty()) return {};
  waiting_rows_ -= std::ssize(closed.mapped().waiting);
  return std::move(closed.mapped().waiting);
}

void Window::Save(ArchiveWriter& out) const {
  for (int64_t slot = 0; slot + 1 < std::ssize(next_); ++slot) {
    if (ring_.IdAt(slot) != kNoRow) out.Integer(next_[slot]);
  }
}

void Window::Load(ArchiveReader& in) {
  for (int64_t slot = 0; slot + 1 < std::ssize(next_); ++slot) {
    if (ring_.IdAt(slot) != kNoRow) next_[slot] = static_cast<int32_t>(in.Integer(0, padding()));
  }
}

}  // namespace rollpack
