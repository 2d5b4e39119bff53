#include "learner/checkpointer.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "schema/status.h"

namespace rollpack {

Checkpointer::Checkpointer(const RunParts& parts, double seconds)
    : parts_(parts),
      next_(seconds + parts.config.run.checkpoint_seconds),
      buffer_saved_at_(seconds) {}

absl::StatusOr<bool> Checkpointer::IsDue(double seconds) {
  if (writing_.valid() && writing_.wait_for(std::chrono::seconds(0)) != std::future_status::ready)
    return false;
  RETURN_IF_ERROR(Wait());
  return seconds >= next_;
}

absl::Status Checkpointer::Wait() { return writing_.valid() ? writing_.get() : absl::OkStatus(); }

absl::Status Checkpointer::Start(const Progress& progress, bool is_last) {
  RETURN_IF_ERROR(Wait());
  ASSIGN_OR_RETURN(Learner::Saved saved, parts_.learner.Snapshot());
  next_ = progress.seconds + parts_.config.run.checkpoint_seconds;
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
  RETURN_IF_ERROR(parts_.folder.SaveCheckpoint(checkpoint));
  if (parts_.plan.is_queue()) return absl::OkStatus();

  // Everything waits while the buffer is written, so it gets a fiftieth of the time at most. An
  // older buffer serves newer weights well enough.
  const auto bytes = static_cast<double>(parts_.buffer.stats().bytes);
  const double seconds = checkpoint.progress.seconds;
  if (!is_last && seconds - buffer_saved_at_ < 50 * bytes / buffer_bytes_per_second_)
    return absl::OkStatus();
  const Timeline::Clock::time_point start = Timeline::Clock::now();
  parts_.server.SetPaused(true);
  absl::Status status = parts_.buffer.Save(parts_.folder.buffer_path());
  parts_.server.SetPaused(false);
  constexpr double kLeastToTime = 16e6;  // A smaller file's time is mostly that of syncing it.
  if (bytes >= kLeastToTime) {
    buffer_bytes_per_second_ =
        bytes / std::chrono::duration<double>(Timeline::Clock::now() - start).count();
  }
  buffer_saved_at_ = seconds;
  return status;
}

}  // namespace rollpack
