#include "learner/trainer.h"

#include <algorithm>
#include <utility>

#include "schema/status.h"

namespace rollpack {
namespace {

constexpr std::chrono::milliseconds kPatience(50);  // Between looks at the clock and at signals.
constexpr double kMetricsSeconds = 1;
// A queue's actors wait for each batch's weights. With replay nobody does, so the device may run
// this many batches before the trainer looks at their losses.
constexpr int64_t kReplayBatches = 8;

void Count(std::map<std::string, int64_t>& reasons, const std::string& reason, int64_t steps) {
  if (steps > 0) reasons[reason] += steps;
}

}  // namespace

Trainer::Trainer(const RunParts& parts, const Progress& start)
    : parts_(parts),
      start_(start),
      own_(start),
      metrics_(parts.config.run, start),
      evaluations_(parts, start.seconds),
      checkpointer_(parts, start.seconds) {
  own_.ledger.dropped.emplace("lag", 0);
}

void Trainer::Tick() {
  own_.seconds = start_.seconds + std::chrono::duration<double>(Clock::now() - began_).count();
  if (!parts_.plan.is_queue()) own_.ledger.trained = progress().ledger.trained;
}

Progress Trainer::progress() const {
  Progress now = own_;
  if (parts_.plan.is_queue()) {
    // The buffer is asked first: a row that it has dropped is then among those the server stored.
    const ReplayStats buffer = parts_.buffer.stats();
    now.ledger.pending += buffer.size;
    Count(now.ledger.dropped, "stalled", buffer.stalled);
    Count(now.ledger.dropped, "actor_left", buffer.unfinished);
  }
  const ServerLedger server = parts_.server.stats().ledger;
  now.ledger.received += server.received;
  now.ledger.stored += server.stored;
  // With replay, a step has entered training once it can be drawn.
  if (!parts_.plan.is_queue()) now.ledger.trained = now.ledger.stored;
  for (const auto& [reason, steps] : server.discarded) Count(now.ledger.discarded, reason, steps);
  return now;
}

void Trainer::Describe(Summary& summary) const {
  summary.progress = progress();
  summary.evaluations = evaluations_.finished();
  summary.evaluations_skipped = evaluations_.skipped();
  summary.time = time_;
  summary.time_in_all = own_.seconds - start_.seconds;
}

absl::Status Trainer::Train(const std::function<bool()>& stop) {
  RETURN_IF_ERROR(Publish());
  if (Policy* frozen = parts_.learner.frozen_policy())
    RETURN_IF_ERROR(parts_.server.StartEvaluator(*frozen));
  parts_.server.Start(parts_.buffer, &parts_.learner.policy());
  Prefetcher batches(parts_.buffer, parts_.plan.windows, parts_.plan.is_queue() ? 1 : 2);
  absl::Status status = TrainBatches(batches, stop);
  if (status.ok()) status = Settle();
  parts_.server.StopRecording();
  batches.Stop();
  Tick();
  time_ = parts_.timeline.totals();
  status.Update(WriteMetrics());
  return status;
}

absl::Status Trainer::TrainBatches(Prefetcher& batches, const std::function<bool()>& stop) {
  for (Tick(); FractionDone(parts_.config.run, own_) < 1 && !stop(); Tick()) {
    if (unsettled_ == 0) RETURN_IF_ERROR(Attend());
    const Clock::time_point asked = Clock::now();
    const absl::StatusOr<Batch> batch = batches.Next(parts_.learner.stream(), kPatience);
    parts_.timeline.Add(Activity::kWaiting, asked);
    if (!batch.ok()) {
      if (!absl::IsDeadlineExceeded(batch.status())) return batch.status();
      RETURN_IF_ERROR(Settle());
      continue;
    }
    parts_.timeline.Add(Activity::kGather, batch->gathered().first, batch->gathered().second);
    RETURN_IF_ERROR(
        parts_.timeline.OnHost(Activity::kTraining, [&] { return TrainOn(*batch, stop); }));
  }
  return absl::OkStatus();
}

absl::Status Trainer::Attend() {
  RETURN_IF_ERROR(parts_.server.health());
  if (std::optional<Evaluation> evaluation = evaluations_.TakeResult()) {
    RETURN_IF_ERROR(Record(*std::move(evaluation)));
  }
  if (metrics_.seconds(own_) >= kMetricsSeconds) RETURN_IF_ERROR(WriteMetrics());
  RETURN_IF_ERROR(evaluations_.StartIfDue(own_));
  ASSIGN_OR_RETURN(const bool saves, checkpointer_.IsDue(own_.seconds));
  return saves ? checkpointer_.Start(progress()) : absl::OkStatus();
}

absl::Status Trainer::TrainOn(const Batch& batch, const std::function<bool()>& stop) {
  const Config& config = parts_.config;
  const double done = FractionDone(config.run, own_);
  learning_rate_ = config.learner.learning_rate;
  if (config.learner.anneal) learning_rate_ *= 1 - done * (1 - config.learner.final_rate);
  Learner::Lesson lesson = {.version = own_.batches,
                            .learning_rate = learning_rate_,
                            .fraction_done = done,
                            .stop = stop};
  if (parts_.plan.is_queue()) {
    lesson.oldest_version = own_.batches - config.learner.max_lag;
    if (config.run.steps > 0) lesson.max_steps = config.run.steps - own_.ledger.trained;
  }
  sound_ = false;
  ++own_.batches;
  own_.batch_transfers += batch.transfers();
  RETURN_IF_ERROR(parts_.learner.Train(batch, lesson, parts_.buffer));
  return ++unsettled_ == kReplayBatches || parts_.plan.is_queue() ? Settle() : absl::OkStatus();
}

absl::Status Trainer::Settle() {
  if (std::exchange(unsettled_, 0) == 0) return absl::OkStatus();
  ASSIGN_OR_RETURN(const Learner::Outcome outcome, parts_.learner.Collect());
  sound_ = outcome.diverged.ok();
  if (parts_.plan.is_queue()) {
    if (sound_ && outcome.saw_every_step) {
      own_.ledger.trained += outcome.used;
    } else {
      Count(own_.ledger.dropped, "stopped", outcome.used);
    }
    own_.ledger.pending += outcome.fresh - outcome.used;
    Count(own_.ledger.dropped, "lag", outcome.steps - outcome.fresh);
  }
  RETURN_IF_ERROR(outcome.diverged);
  metrics_.AddBatches(outcome, learning_rate_);
  return Publish();
}

absl::Status Trainer::Publish() {
  RETURN_IF_ERROR(parts_.learner.Publish(own_.batches));
  if (!parts_.plan.is_queue()) return absl::OkStatus();
  // Actors may fill the batch that trains next, and one more while it trains. A step is then at
  // most two versions old, unless its window is slow to finish.
  const int64_t ahead = std::min<int64_t>(parts_.config.learner.max_lag, 2);
  parts_.server.SetWindowBudget((own_.batches - start_.batches + ahead) * parts_.plan.windows);
  return absl::OkStatus();
}

absl::Status Trainer::Record(Evaluation evaluation) {
  metrics_.AddEvaluation(std::move(evaluation));
  return WriteMetrics();
}

absl::Status Trainer::WriteMetrics() {
  return parts_.folder.AppendMetrics(metrics_.Close(progress(), parts_.server.stats(),
                                                    parts_.server.TakeLatencies(),
                                                    parts_.server.TakeEpisodes()));
}

absl::Status Trainer::SaveLastCheckpoint() {
  if (sound_) RETURN_IF_ERROR(checkpointer_.Start(progress(), /*is_last=*/true));
  return checkpointer_.Wait();
}

}  // namespace rollpack
