#include "service/shards/shard.h"

#include <algorithm>

#include "rollpack/schema/status.h"

namespace rollpack {

absl::Status Shard::Named(const absl::Status& status) const {
  return status.ok() ? status : About("the shard " + Quote(address_), status);
}

uint64_t Shard::Ask(int64_t windows, int64_t batch_size, std::optional<double> beta) const {
  return buffer_->AskOne(
      {.size = windows, .beta = beta, .timeout_seconds = 0, .part_of = batch_size});
}

absl::Status Shard::AwaitOrGoDown(const WaitLimit& limit,
                                  absl::FunctionRef<absl::Status(Duration)> wait) {
  if (!is_up_) return absl::OkStatus();
  const Duration before = limit.spent();
  absl::Status waited = wait(std::clamp(patience_ - silence_, Duration(0), limit.left()));
  silence_ += limit.spent() - before;
  if (waited.ok()) {
    patience_ = std::max(kLeastPatience, 4 * std::exchange(silence_, {}));
    return waited;
  }
  const bool is_lost = absl::IsUnavailable(waited) || absl::IsOutOfRange(waited) ||
                       (absl::IsDeadlineExceeded(waited) && silence_ >= patience_);
  if (!is_lost) return Named(waited);
  is_up_ = false;
  mass_ = {.closed = absl::IsOutOfRange(waited)};
  silence_ = {};
  // If the shard is only slow to send batches, it is given more time when it is back.
  constexpr Duration kMostPatience(60);
  patience_ = std::min(2 * patience_, kMostPatience);
  return absl::OkStatus();
}

absl::StatusOr<std::optional<Shard::Answer>> Shard::Take(uint64_t number, const WaitLimit& limit) {
  std::optional<Answer> answer;
  const Duration patience = patience_;
  RETURN_IF_ERROR(AwaitOrGoDown(limit, [&](Duration max_wait) {
    ASSIGN_OR_RETURN(answer, buffer_->TakeOne(number, max_wait));
    return absl::OkStatus();
  }));
  if (!answer) return answer;
  const Sampled& sampled = answer->sampled;
  // An answer without rows says nothing of how long a batch takes.
  if (sampled.rows == 0) patience_ = patience;
  mass_ = sampled.mass.value_or(SamplingMass());
  mass_.allowed = sampled.fault.ok() ? mass_.allowed - sampled.rows : 0;
  if (sampled.fault.ok() || absl::IsDeadlineExceeded(sampled.fault)) return answer;
  mass_.total = 0;
  if (absl::IsOutOfRange(sampled.fault)) return answer;
  // The request is gone, so the error travels in the answer.
  answer->sampled.fault = Named(sampled.fault);
  return answer;
}

absl::Status Shard::ProbeIfDown() {
  if (is_up_ || mass_.closed) return absl::OkStatus();
  const auto now = std::chrono::steady_clock::now();
  if (now < next_probe_) return absl::OkStatus();
  next_probe_ = now + std::chrono::milliseconds(50);
  if (!probe_) probe_ = Ask(0, 1);
  const absl::Status answered = buffer_->TakeOne(*probe_, std::chrono::milliseconds(1)).status();
  mass_.closed = absl::IsOutOfRange(answered);
  if (absl::IsDeadlineExceeded(answered) || absl::IsUnavailable(answered) || mass_.closed)
    return absl::OkStatus();
  RETURN_IF_ERROR(Named(answered));
  probe_.reset();
  is_up_ = true;
  return absl::OkStatus();
}

}  // namespace rollpack
