#include "learner/checkpoint/checkpointer.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "rollpack/schema/status.h"

namespace rollpack {

Checkpointer::Checkpointer(const RunParts& parts, double seconds)
    : parts_(parts),
      next_due_seconds_(seconds + parts.config.run.checkpoint_seconds),
      buffer_saved_at_(seconds) {}

absl::StatusOr<bool> Checkpointer::IsDue(double seconds) {
  if (writing_.valid() && writing_.wait_for(std::chrono::seconds(0)) != std::future_status::ready)
    return false;
  RETURN_IF_ERROR(Wait());
  return seconds >= next_due_seconds_;
}

absl::Status Checkpointer::Wait() { return writing_.valid() ? writing_.get() : absl::OkStatus(); }

absl::Status Checkpointer::Start(const Progress& progress, bool is_last) {
  RETURN_IF_ERROR(Wait());
  ASSIGN_OR_RETURN(Learner::Saved saved, parts_.learner.Snapshot());
  next_due_seconds_ = progress.seconds + parts_.config.run.checkpoint_seconds;
  writing_ = std::async(std::launch::async, [this, progress, saved = std::move(saved), is_last] {
    return parts_.timeline.OnHost(Activity::kCheckpoint, [&] {
      return Write({parts_.config, parts_.env, progress, parts_.learner.policy_model().Json(), {}},
                   saved, is_last);
    });
  });
  return absl::OkStatus();
}

absl::Status Checkpointer::Write(Checkpoint checkpoint, const Learner::Saved& saved, bool is_last) {
  ASSIGN_OR_RETURN(checkpoint.arrays, saved());
  for (const auto& [name, array] : checkpoint.arrays) {
    if (std::ranges::all_of(array.values, [](float value) { return std::isfinite(value); }))
      continue;
    return absl::InternalError(absl::StrCat(
        "training diverged: ", name, " is not finite; lower learner.learning_rate or the rewards"));
  }
  // Every rank has the same weights, and a buffer of its own.
  if (parts_.ranks.is_first()) RETURN_IF_ERROR(parts_.folder.SaveCheckpoint(checkpoint));
  if (!parts_.algorithm.saves_buffer()) return absl::OkStatus();

  // Saving the buffer pauses training, so the buffer is saved with the final checkpoint, and
  // otherwise only while saving takes under 2% of the run's time. A run can resume well enough from
  // a buffer that is older than its weights.
  const auto bytes = static_cast<double>(parts_.buffer.stats().bytes);
  const double seconds = checkpoint.progress.seconds;
  if (!is_last && seconds - buffer_saved_at_ < 50 * bytes / buffer_bytes_per_second_)
    return absl::OkStatus();
  const Timeline::Clock::time_point start = Timeline::Clock::now();
  parts_.server.SetPaused(true);
  absl::Status status = parts_.buffer.Save(parts_.folder.buffer_path());
  parts_.server.SetPaused(false);
  constexpr double kMinBytesToTime = 16e6;  // For a smaller file, the time to sync dominates.
  if (bytes >= kMinBytesToTime) {
    buffer_bytes_per_second_ =
        bytes / std::chrono::duration<double>(Timeline::Clock::now() - start).count();
  }
  buffer_saved_at_ = seconds;
  return status;
}

}  // namespace rollpack
