#include "learner/run/loop/batch_source.h"

#include <utility>

#include "rollpack/prefetcher.h"
#include "rollpack/schema/status.h"

namespace rollpack {
namespace {

class PrefetchedBatches final : public BatchSource {
 public:
  PrefetchedBatches(const RunParts& parts, int64_t depth)
      : stream_(parts.learner.stream()), batches_(parts.buffer, parts.algorithm.windows, depth) {}

  absl::StatusOr<Batch> Next(std::chrono::milliseconds timeout) override {
    return batches_.Next(stream_, timeout);
  }

 private:
  const Stream stream_;
  Prefetcher batches_;
};

// Takes every batch that the buffer allows, and only then has the server record and answer one more
// round. So the order of steps, batches and weights is the same in every run. The environments
// still step while the learner trains.
class LockstepBatches final : public BatchSource {
 public:
  explicit LockstepBatches(RunParts parts) : parts_(std::move(parts)) {}

  absl::StatusOr<Batch> Next(std::chrono::milliseconds timeout) override {
    if (state_ == State::kNeedsRound) {
      parts_.server.AllowRound();
      state_ = State::kInRound;
    }
    if (state_ == State::kInRound) {
      if (parts_.server.AwaitRound(timeout)) state_ = State::kSampling;
      // The trainer checks the run's limits before the next batch, however long the round took.
      return absl::DeadlineExceededError("the actors have the turn");
    }
    RETURN_IF_ERROR(parts_.buffer.Flush());  // A GPU's new priorities arrive late.
    // A batch that is allowed is waited for, since the device or a save may hold it up. Otherwise
    // Sample still runs, because it tells the buffer what size is wanted, and reports errors.
    const int64_t size = parts_.algorithm.windows;
    const bool is_allowed = parts_.buffer.CanSample(size);
    absl::StatusOr<Batch> batch = parts_.buffer.Sample(
        size, parts_.learner.stream(), is_allowed ? timeout : std::chrono::milliseconds(0));
    if (!batch.ok() && !is_allowed) state_ = State::kNeedsRound;
    return batch;
  }

 private:
  enum class State : uint8_t { kSampling, kNeedsRound, kInRound };

  const RunParts parts_;
  State state_ = State::kSampling;
};

}  // namespace

std::unique_ptr<BatchSource> BatchSource::For(const RunParts& parts, int64_t prefetch_depth) {
  if (parts.config.run.deterministic) return std::make_unique<LockstepBatches>(parts);
  return std::make_unique<PrefetchedBatches>(parts, prefetch_depth);
}

}  // namespace rollpack
