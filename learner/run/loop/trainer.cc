#include "learner/run/loop/trainer.h"

#include <cmath>
#include <numbers>
#include <optional>
#include <thread>
#include <utility>
#include <vector>

#include "rollpack/schema/status.h"

namespace rollpack {

Trainer::Trainer(const RunParts& parts, const Progress& start)
    : parts_(parts),
      start_seconds_(start.seconds),
      flow_(DataFlow::For(parts, parts.ranks.is_first() ? start : Progress())),
      sync_(RankSync::For(parts, *flow_)),
      now_(start),
      metrics_(parts.config.run, start),
      evaluations_(parts, start),
      best_(parts),
      watch_(parts.notify),
      checkpointer_(parts, start.seconds) {}

absl::Status Trainer::Train() {
  RETURN_IF_ERROR(Publish());
  if (Policy* frozen = parts_.learner.frozen_policy()) {
    RETURN_IF_ERROR(parts_.server.StartEvaluator(*frozen));
  }
  parts_.server.Start(parts_.buffer, &parts_.learner.policy());
  std::unique_ptr<BatchSource> batches = BatchSource::For(parts_, flow_->prefetch_depth());

  absl::Status status = TrainBatches(*batches);
  if (status.ok()) status = FinishQueuedBatches();

  parts_.server.StopRecording();
  batches.reset();
  // After a failure, the other ranks are not at this point, and cannot be asked for their counts.
  if (status.ok() || parts_.ranks.size() == 1) status.Update(UpdateProgress());
  if (status.ok()) status = SummarizeRanks();
  parts_.ranks.Leave(status);
  parts_.server.SetRanks({}, 0);
  time_ = parts_.timeline.totals();
  status.Update(WriteMetrics());
  watch_.Finish();
  // The final evaluation would replace a running one, and leave a gap among those by steps.
  if (status.ok() && parts_.config.eval.every_steps > 0) status = AwaitEvaluation().status();
  return status;
}

absl::Status Trainer::TrainBatches(BatchSource& batches) {
  // How often the run's limits and its interruption are checked while no batch is ready.
  constexpr std::chrono::milliseconds kPollInterval(50);
  RETURN_IF_ERROR(UpdateProgress());
  parts_.ranks.OnTraining();
  while (FractionDone(parts_.config.run, now_) < 1 && sync_->interruption().ok()) {
    if (queued_batches_ == 0) {
      RETURN_IF_ERROR(RunPeriodicTasks());
      ASSIGN_OR_RETURN(const bool has_reached_return, HasReachedReturn());
      if (has_reached_return) break;
    }

    const Clock::time_point asked = Clock::now();
    const absl::StatusOr<RankSync::Turn> turn = sync_->NextTurn(batches, kPollInterval);
    parts_.timeline.Add(Activity::kWaiting, asked);
    if (absl::IsDeadlineExceeded(turn.status())) {
      RETURN_IF_ERROR(FinishQueuedBatches());
    } else {
      RETURN_IF_ERROR(turn.status());
      if (const std::optional<Batch>& batch = turn->batch)
        parts_.timeline.Add(Activity::kGather, batch->gathered().first, batch->gathered().second);
      RETURN_IF_ERROR(parts_.timeline.OnHost(Activity::kTraining, [&] { return TrainOn(*turn); }));
    }
    RETURN_IF_ERROR(UpdateProgress());
  }
  return absl::OkStatus();
}

// Only rank 0 evaluates, so it tells the others.
absl::StatusOr<bool> Trainer::HasReachedReturn() {
  if (!parts_.config.run.stops_at_return()) return false;
  ASSIGN_OR_RETURN(const auto reached, parts_.ranks.ExchangeValues(reached_return_ ? 1 : 0));
  return reached.front() == 1;
}

absl::Status Trainer::SummarizeRanks() {
  RETURN_IF_ERROR(checkpointer_.Wait());  // It may still be reading the previous snapshot.
  ASSIGN_OR_RETURN(const Learner::Saved snapshot, parts_.learner.Snapshot());
  ASSIGN_OR_RETURN(const Arrays arrays, snapshot());
  ASSIGN_OR_RETURN(rank_summaries_,
                   parts_.ranks.ExchangeValues(RankSummary{flow_->trained_steps(), own_batches_,
                                                           ChecksumOfWeights(arrays)}));
  return absl::OkStatus();
}

absl::Status Trainer::interruption() const {
  const absl::Status agreed = sync_->interruption();
  return agreed.ok() ? parts_.interruption() : agreed;
}

double Trainer::LearningRateAt(double fraction_done) const {
  const Config::Learner& learner = parts_.config.learner;
  if (!learner.anneal) return learner.learning_rate;
  const double fallen = learner.schedule == "cosine"
                            ? (1 - std::cos(std::numbers::pi * fraction_done)) / 2
                            : fraction_done;
  return learner.learning_rate * (1 - fallen * (1 - learner.final_rate));
}

absl::Status Trainer::TrainOn(const RankSync::Turn& turn) {
  Config::Run limits = parts_.config.run;
  if (limits.deterministic) limits.seconds = 0;  // No schedule may follow the clock.
  const double done = FractionDone(limits, now_);
  learning_rate_ = LearningRateAt(done);
  TrainOptions options = {.version = now_.batches,
                          .learning_rate = learning_rate_,
                          .fraction_done = done,
                          .stop = [this] { return !sync_->interruption().ok(); },
                          .contributors = turn.contributors};
  const int64_t steps_left = limits.steps - now_.ledger.trained;
  flow_->LimitSteps(options, steps_left / turn.contributors +
                                 (turn.position < steps_left % turn.contributors ? 1 : 0));

  weights_are_finite_ = false;  // Unknown until the losses have been read.
  ++now_.batches;
  now_.batch_transfers += turn.transfers;
  own_batches_ += turn.batch ? 1 : 0;
  RETURN_IF_ERROR(turn.batch ? parts_.learner.Train(*turn.batch, options, parts_.buffer)
                             : parts_.learner.SitOut(options));
  return ++queued_batches_ == flow_->batches_per_publish() ? FinishQueuedBatches()
                                                           : absl::OkStatus();
}

absl::Status Trainer::FinishQueuedBatches() {
  if (std::exchange(queued_batches_, 0) == 0) return absl::OkStatus();
  ASSIGN_OR_RETURN(const TrainStats stats, parts_.learner.Collect());
  weights_are_finite_ = stats.diverged.ok();
  flow_->OnTrained(stats);
  RETURN_IF_ERROR(stats.diverged);
  metrics_.AddBatches(stats, learning_rate_);
  watch_.AddMetrics(stats.losses);
  return Publish();
}

absl::Status Trainer::Publish() {
  RETURN_IF_ERROR(parts_.learner.Publish(now_.batches));
  flow_->OnPublished();
  return absl::OkStatus();
}

absl::Status Trainer::RunPeriodicTasks() {
  RETURN_IF_ERROR(parts_.server.health());
  if (const std::optional<Evaluation> evaluation = evaluations_.TakeResult())
    RETURN_IF_ERROR(Record(*evaluation));
  if (parts_.ranks.is_first()) RETURN_IF_ERROR(EvaluateIfDue());
  if (metrics_.IsDue(now_)) RETURN_IF_ERROR(WriteMetrics());
  ASSIGN_OR_RETURN(const bool saves, checkpointer_.IsDue(now_.seconds));
  return saves ? checkpointer_.Start(progress()) : absl::OkStatus();
}

absl::Status Trainer::EvaluateIfDue() {
  const Config::Run& run = parts_.config.run;
  // Where a deterministic run stops must not depend on the clock.
  const bool looks_ready =
      training_reached_return_ && !run.deterministic && evaluations_.HasRested();
  if (!evaluations_.IsDueBySteps(now_) && !evaluations_.IsDueByTime(now_) && !looks_ready)
    return absl::OkStatus();
  training_reached_return_ = false;
  RETURN_IF_ERROR(AwaitEvaluation().status());
  RETURN_IF_ERROR(evaluations_.Start(progress()));
  if (!run.stops_at_return()) return absl::OkStatus();
  // Training waits, so that the final policy is the one that has reached the return.
  ASSIGN_OR_RETURN(const std::optional<Evaluation> result, AwaitEvaluation());
  if (result && ScoreOf(result->report) >= run.stop_at_return) reached_return_ = result->report;
  return absl::OkStatus();
}

absl::StatusOr<std::optional<Evaluation>> Trainer::AwaitEvaluation() {
  for (; evaluations_.is_running() && interruption().ok();
       std::this_thread::sleep_for(std::chrono::milliseconds(2))) {
    RETURN_IF_ERROR(parts_.server.health());
    std::optional<Evaluation> result = evaluations_.TakeResult();
    if (!result) continue;
    RETURN_IF_ERROR(Record(*result));
    return result;
  }
  return std::nullopt;
}

absl::Status Trainer::Record(const Evaluation& evaluation) {
  RETURN_IF_ERROR(best_.Offer(evaluation));
  metrics_.AddEvaluation(evaluation);
  return WriteMetrics();
}

absl::Status Trainer::WriteMetrics() {
  const std::vector<Episode> episodes = sync_->TakeEpisodes();
  std::vector<double> returns(episodes.size());
  std::ranges::transform(episodes, returns.begin(), &Episode::total_reward);
  // In self-play the return says nothing about strength: perfect play may draw every game.
  if (!parts_.env.observation.Find(fields::kPlayer)) watch_.AddReturns(returns);
  if (const Config::Run& run = parts_.config.run; run.stops_at_return() && !returns.empty())
    training_reached_return_ = SampleStatistics::Of(returns).mean >= run.stop_at_return;
  return parts_.folder.AppendMetrics(metrics_.Close(progress(), sync_->server_stats(),
                                                    parts_.server.TakeLatencies(), episodes,
                                                    parts_.timeline.totals()));
}

absl::Status Trainer::SaveLastCheckpoint() {
  if (weights_are_finite_) RETURN_IF_ERROR(checkpointer_.Start(progress(), /*is_last=*/true));
  return checkpointer_.Wait();
}

absl::Status Trainer::UpdateProgress() {
  return sync_->Refresh(start_seconds_ + clock_.seconds(), queued_batches_ > 0, now_);
}

Progress Trainer::progress() const {
  return {now_.seconds, now_.batches, now_.batch_transfers, sync_->ledger()};
}

void Trainer::FillSummary(Summary& summary) const {
  summary.progress = progress();
  summary.ranks = rank_summaries_;
  summary.best = best_.best();
  summary.reached_return = reached_return_.has_value();
  summary.warnings = watch_.warnings();
  summary.evaluations = evaluations_.finished();
  summary.evaluations_skipped = evaluations_.skipped();
  summary.time = time_;
  summary.time_in_all = now_.seconds - start_seconds_;
  summary.if_training_is_slowest = parts_.algorithm.if_training_is_slowest;
  summary.if_inference_is_slowest = parts_.algorithm.if_inference_is_slowest;
}

}  // namespace rollpack
