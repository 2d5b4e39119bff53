// All that differs between training from a queue (on-policy) and from replay (off-policy).
#ifndef ROLLPACK_LEARNER_RUN_LOOP_DATA_FLOW_H_
#define ROLLPACK_LEARNER_RUN_LOOP_DATA_FLOW_H_

#include <cstdint>
#include <memory>

#include "learner/metrics/progress.h"
#include "learner/run/run_parts.h"

namespace rollpack {

// Paces the trainer and the actors, and keeps the run's ledger. Call from the trainer's thread.
class DataFlow {
 public:
  // Creates the on-policy or the off-policy flow, according to the algorithm's sampler. `start` is
  // how far the run had come before this process.
  static std::unique_ptr<DataFlow> For(const RunParts& parts, const Progress& start);

  virtual ~DataFlow() = default;

  // How many batches are sampled ahead.
  virtual int64_t prefetch_depth() const = 0;
  // How many batches the device may train before the trainer reads their losses and publishes.
  virtual int64_t batches_per_publish() const = 0;

  // Sets which of a batch's steps may be trained on. The run has `steps_left` for this rank.
  virtual void LimitSteps(TrainOptions& /*options*/, int64_t /*steps_left*/) const {}
  virtual void OnTrained(const TrainStats& /*stats*/) {}
  virtual void OnPublished() {}

  // The steps that have entered training, across restarts.
  virtual int64_t trained_steps() const = 0;
  // The ledger's counts add up once the server has stopped recording.
  virtual Ledger ledger() const = 0;
};

}  // namespace rollpack

#endif  // ROLLPACK_LEARNER_RUN_LOOP_DATA_FLOW_H_
