#include "rollpack/replay/polling.h"

#include <algorithm>
#include <mutex>
#include <utility>

#include "replay/buffer/buffer_state.h"
#include "replay/buffer/check_options.h"
#include "rollpack/schema/status.h"

namespace rollpack {

void PolledBuffer::SetSampleSize(int64_t size) {
  if (size == sample_size_) return;
  ReplayBuffer::State& state = *buffer_.state_;
  const std::lock_guard lock(state.mutex);
  if (const int64_t before = std::exchange(sample_size_, size))
    state.waiting_sample_sizes.extract(before);
  if (size > 0) state.waiting_sample_sizes.insert(size);
  state.can_add.notify_all();
}

absl::StatusOr<SamplingMass> PolledBuffer::Mass(int64_t size, std::optional<double> beta) const {
  if (beta) RETURN_IF_ERROR(CheckBeta(*beta));
  ReplayBuffer::State& state = *buffer_.state_;
  const std::lock_guard lock(state.mutex);
  SamplingMass mass;
  if (state.owned_contents != nullptr && !state.HasEnded()) {
    Table& table = *state.owned_contents->table;
    if (state.IsTooSmall()) return state.TooSmallError();
    RETURN_IF_ERROR(table.CheckSample(size));
    if (state.limiter) RETURN_IF_ERROR(state.limiter->ExpectSample(size));
    // A full queue that cannot fill this size may now drop stalled rows.
    if (std::exchange(state.last_sample_size, size) != size) state.can_add.notify_all();
    mass = table.Mass(beta);
    if (state.limiter) mass.allowed = state.limiter->SamplesAllowed(table.counts());
  }
  mass.closed = state.closed;
  return mass;
}

bool PolledBuffer::follows_streams() const {
  const BufferContents* const contents = buffer_.state_->contents;
  if (contents != nullptr) return contents->table->follows_streams();
  const ReplayOptions options = buffer_.options();
  return !std::holds_alternative<std::monostate>(options.window) ||
         std::ranges::any_of(options.spec.fields(),
                             [](const Field& field) { return field.stack > 0; });
}

bool PolledBuffer::is_queue() const {
  const BufferContents* const contents = buffer_.state_->contents;
  return contents != nullptr && contents->table->is_queue();
}

void PolledBuffer::KeepUnfinished(std::unordered_set<int64_t>& streams) const {
  const std::lock_guard lock(buffer_.state_->mutex);
  const BufferContents* const contents = buffer_.state_->contents;
  std::erase_if(streams, [&](int64_t stream) {
    return contents == nullptr || !contents->table->IsUnfinished(stream);
  });
}

}  // namespace rollpack
