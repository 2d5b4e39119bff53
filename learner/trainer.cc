#include "learner/trainer.h"

#include <algorithm>
#include <utility>

#include "schema/status.h"

namespace rollpack {
namespace {

constexpr std::chrono::milliseconds kPatience(50);  // Between looks at the clock and at signals.
constexpr double kMetricsSeconds = 1;

void Count(std::map<std::string, int64_t>& reasons, const std::string& reason, int64_t steps) {
  if (steps > 0) reasons[reason] += steps;
}

}  // namespace

Trainer::Trainer(const Parts& parts, const Progress& start)
    : parts_(parts), start_(start), own_(start), metrics_(parts.config.run, start) {
  own_.ledger.dropped.emplace("lag", 0);
}

double Trainer::seconds() const {
  return start_.seconds +
         std::chrono::duration<double>(ended_.value_or(Clock::now()) - began_).count();
}

Progress Trainer::progress() const {
  Progress now = own_;
  now.seconds = seconds();
  // The buffer is asked first: a row that it has dropped is then among those the server stored.
  const ReplayStats buffer = parts_.buffer.stats();
  now.ledger.pending += buffer.size;
  Count(now.ledger.dropped, "stalled", buffer.stalled);
  Count(now.ledger.dropped, "actor_left", buffer.unfinished);
  const ServerLedger server = parts_.server.stats().ledger;
  now.ledger.received += server.received;
  now.ledger.stored += server.stored;
  for (const auto& [reason, steps] : server.discarded) Count(now.ledger.discarded, reason, steps);
  return now;
}

absl::Status Trainer::Train(const std::function<bool()>& stop) {
  RETURN_IF_ERROR(Publish());
  RETURN_IF_ERROR(parts_.server.Start(parts_.buffer, parts_.algorithm.policy()));
  Prefetcher batches(parts_.buffer, parts_.config.batch_windows(), /*depth=*/1);
  absl::Status status = TrainBatches(batches, stop);
  ended_ = Clock::now();
  parts_.server.SetWindowBudget(0);
  batches.Stop();
  status.Update(WriteMetrics(progress()));
  return status;
}

absl::Status Trainer::TrainBatches(Prefetcher& batches, const std::function<bool()>& stop) {
  const Config::Run& run = parts_.config.run;
  double next_checkpoint = seconds() + run.checkpoint_seconds;
  for (own_.seconds = seconds(); FractionDone(run, own_) < 1 && !stop(); own_.seconds = seconds()) {
    RETURN_IF_ERROR(parts_.server.health());
    if (metrics_.seconds(own_) >= kMetricsSeconds) RETURN_IF_ERROR(WriteMetrics(progress()));
    // A checkpoint that is still being written delays the next one, never the training.
    if (saving_.valid() && saving_.wait_for(std::chrono::seconds(0)) == std::future_status::ready) {
      RETURN_IF_ERROR(saving_.get());
    }
    if (own_.seconds >= next_checkpoint && !saving_.valid()) {
      RETURN_IF_ERROR(StartCheckpoint());
      next_checkpoint = own_.seconds + run.checkpoint_seconds;
    }
    const absl::StatusOr<Batch> batch = batches.Next(parts_.algorithm.stream(), kPatience);
    if (absl::IsDeadlineExceeded(batch.status())) continue;
    RETURN_IF_ERROR(batch.status());
    RETURN_IF_ERROR(TrainOn(*batch, stop));
  }
  return absl::OkStatus();
}

absl::Status Trainer::TrainOn(const Batch& batch, const std::function<bool()>& stop) {
  const Config& config = parts_.config;
  Algorithm::Lesson lesson = {.version = own_.batches,
                              .learning_rate = config.learner.learning_rate,
                              .oldest_version = own_.batches - config.learner.max_lag,
                              .stop = stop};
  if (config.learner.anneal) lesson.learning_rate *= 1 - FractionDone(config.run, own_);
  if (config.run.steps > 0) lesson.max_steps = config.run.steps - own_.ledger.trained;

  // They have arrived when Train returns, as they go ahead of it on its stream.
  const Block& block = batch.block();
  const size_t field = *block.spec().Find(fields::kPolicyVersion);
  if (!versions_) {
    ASSIGN_OR_RETURN(Spec spec, Spec::Create({block.spec()[field]}));
    ASSIGN_OR_RETURN(versions_, Block::Create(std::move(spec), block.rows(), block.device()));
  }
  RETURN_IF_ERROR(block.device()->Copy(versions_->data(0), block.data(field),
                                       std::ssize(versions_->packed()), parts_.algorithm.stream()));
  const absl::StatusOr<Algorithm::Outcome> outcome = parts_.algorithm.Train(batch, lesson);
  sound_ = outcome.ok();

  const std::span<const int64_t> versions = versions_->values<int64_t>(fields::kPolicyVersion);
  int64_t fresh = 0;
  int64_t total_lag = 0;
  for (const int64_t version : versions) {
    fresh += version >= lesson.oldest_version ? 1 : 0;
    total_lag += lesson.version - version;
  }
  const int64_t used = std::min(fresh, lesson.max_steps);
  if (outcome.ok() && outcome->saw_every_step) {
    own_.ledger.trained += used;
  } else {
    Count(own_.ledger.dropped, "stopped", used);
  }
  own_.ledger.pending += fresh - used;
  Count(own_.ledger.dropped, "lag", std::ssize(versions) - fresh);
  ++own_.batches;
  own_.batch_transfers += batch.transfers();
  RETURN_IF_ERROR(outcome.status());
  metrics_.AddBatch(std::ssize(versions), total_lag, lesson.learning_rate, outcome->losses);
  return Publish();
}

absl::Status Trainer::Publish() {
  RETURN_IF_ERROR(parts_.algorithm.Publish(own_.batches));
  // Actors may fill the batch that trains next, and one more while it trains. A step is then at
  // most two versions old, unless its rollout is slow to finish.
  const int64_t ahead = std::min<int64_t>(parts_.config.learner.max_lag, 2);
  parts_.server.SetWindowBudget((own_.batches - start_.batches + ahead) *
                                parts_.config.batch_windows());
  return absl::OkStatus();
}

absl::Status Trainer::WriteMetrics(const Progress& now) {
  return parts_.folder.AppendMetrics(
      metrics_.Close(now, parts_.server.stats(), parts_.server.TakeEpisodes()));
}

absl::Status Trainer::StartCheckpoint() {
  ASSIGN_OR_RETURN(Arrays arrays, parts_.algorithm.Save());
  Checkpoint checkpoint = {parts_.config, parts_.env, progress(),
                           parts_.algorithm.policy_model().Json(), std::move(arrays)};
  saving_ = std::async(std::launch::async, [this, checkpoint = std::move(checkpoint)] {
    return parts_.folder.SaveCheckpoint(checkpoint);
  });
  return absl::OkStatus();
}

absl::Status Trainer::SaveCheckpoint() {
  if (saving_.valid()) RETURN_IF_ERROR(saving_.get());
  if (!sound_) return absl::OkStatus();
  RETURN_IF_ERROR(StartCheckpoint());
  return saving_.get();
}

}  // namespace rollpack
