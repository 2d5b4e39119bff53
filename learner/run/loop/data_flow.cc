#include "learner/run/loop/data_flow.h"

#include <algorithm>
#include <map>
#include <string>
#include <utility>

namespace rollpack {
namespace {

void CountLost(std::map<std::string, int64_t>& reasons, const std::string& reason, int64_t steps) {
  if (steps > 0) reasons[reason] += steps;
}

Ledger WithServerCounts(Ledger ledger, const Server& server) {
  const ServerLedger counted = server.stats().ledger;
  ledger.received += counted.received;
  ledger.stored += counted.stored;
  for (const auto& [reason, steps] : counted.discarded) CountLost(ledger.discarded, reason, steps);
  return ledger;
}

// Each step is trained on once, and actors wait for each batch's weights.
class OnPolicyFlow final : public DataFlow {
 public:
  OnPolicyFlow(const RunParts& parts, const Progress& start)
      : parts_(parts), trainer_ledger_(start.ledger) {}

  int64_t prefetch_depth() const override { return 1; }
  int64_t batches_per_publish() const override { return 1; }

  void LimitSteps(TrainOptions& options, int64_t steps_left) const override {
    const Config& config = parts_.config;
    options.oldest_version = options.version - config.learner.max_lag;
    if (config.run.steps > 0) options.max_steps = steps_left;
  }

  void OnTrained(const TrainStats& stats) override {
    batches_ += stats.batches;
    if (stats.diverged.ok() && stats.saw_every_step) {
      trainer_ledger_.trained += stats.used;
    } else {
      CountLost(trainer_ledger_.dropped, "stopped", stats.used);
    }
    trainer_ledger_.pending += stats.fresh - stats.used;
    CountLost(trainer_ledger_.dropped, "lag", stats.steps - stats.fresh);
  }

  // Actors may fill the batch that trains next, and one more while it trains. A step is then at
  // most two versions old, unless its window is slow to finish.
  void OnPublished() override {
    // In lockstep the trainer paces the actors itself, and a round that is held back never ends.
    if (parts_.config.run.deterministic) return;
    const int64_t ahead = std::min<int64_t>(parts_.config.learner.max_lag, 2);
    parts_.server.SetWindowBudget((batches_ + ahead) * parts_.algorithm.windows);
  }

  int64_t trained_steps() const override { return trainer_ledger_.trained; }

  Ledger ledger() const override {
    // Reads the buffer's counts before the server's, so that every row that the buffer has dropped
    // is already counted as stored.
    const ReplayStats buffer = parts_.buffer.stats();
    Ledger ledger = trainer_ledger_;
    ledger.pending += buffer.size;
    CountLost(ledger.dropped, "stalled", buffer.stalled);
    CountLost(ledger.dropped, "actor_left", buffer.unfinished);
    return WithServerCounts(std::move(ledger), parts_.server);
  }

 private:
  const RunParts parts_;
  int64_t batches_ = 0;    // That this process has taken from its buffer and trained on.
  Ledger trainer_ledger_;  // The ledger at the start, and what the trainer has counted since.
};

// The buffer's rate limiter does the pacing, and no actor waits for new weights. A step has entered
// training once it can be sampled.
class OffPolicyFlow final : public DataFlow {
 public:
  OffPolicyFlow(const RunParts& parts, const Progress& start)
      : server_(parts.server), start_(start.ledger) {}

  int64_t prefetch_depth() const override { return 2; }
  int64_t batches_per_publish() const override { return 8; }

  int64_t trained_steps() const override { return start_.stored + server_.stats().ledger.stored; }

  Ledger ledger() const override {
    Ledger ledger = WithServerCounts(start_, server_);
    ledger.trained = ledger.stored;
    return ledger;
  }

 private:
  const Server& server_;
  const Ledger start_;
};

}  // namespace

std::unique_ptr<DataFlow> DataFlow::For(const RunParts& parts, const Progress& start) {
  Progress first = start;
  first.ledger.dropped.emplace("lag", 0);  // The ledger lists this reason even while it is 0.
  if (DeliversOnce(parts.algorithm.replay.sampler))
    return std::make_unique<OnPolicyFlow>(parts, first);
  return std::make_unique<OffPolicyFlow>(parts, first);
}

}  // namespace rollpack
