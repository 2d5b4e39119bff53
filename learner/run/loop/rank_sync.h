// All that differs in the training loop between one rank and several.
#ifndef ROLLPACK_LEARNER_RUN_LOOP_RANK_SYNC_H_
#define ROLLPACK_LEARNER_RUN_LOOP_RANK_SYNC_H_

#include <chrono>
#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include <absl/status/statusor.h>

#include "learner/run/loop/batch_source.h"
#include "learner/run/loop/data_flow.h"

namespace rollpack {

// Every rank's trainer gets the same answers, and so makes the same decisions. Call from the
// trainer's thread.
class RankSync {
 public:
  // One step of the loop, in which the ranks train.
  struct Turn {
    std::optional<Batch> batch;  // Empty if this rank sits out.
    int64_t contributors = 1;    // The ranks that have a batch.
    int64_t position = 0;        // This rank's, among the contributors.
    int64_t transfers = 0;       // The most that any rank made for its batch.
  };

  // `flow` must outlive the result.
  static std::unique_ptr<RankSync> For(const RunParts& parts, const DataFlow& flow);
  virtual ~RankSync() = default;

  // Sets `now.seconds` and `now.ledger.trained`, given this rank's clock. While batches are queued
  // on the device, several ranks leave them as they are.
  virtual absl::Status Refresh(double seconds, bool has_queued_batches, Progress& now) = 0;
  // Not OK if the run should stop, as of the latest Refresh.
  virtual absl::Status interruption() const = 0;
  // Fails with kDeadlineExceeded if there is nothing to train on yet.
  virtual absl::StatusOr<Turn> NextTurn(BatchSource& batches,
                                        std::chrono::milliseconds timeout) = 0;

  // These three cover all ranks.
  virtual Ledger ledger() const = 0;
  virtual ServerStats server_stats() const = 0;
  virtual std::vector<Episode> TakeEpisodes() = 0;
};

}  // namespace rollpack

#endif  // ROLLPACK_LEARNER_RUN_LOOP_RANK_SYNC_H_
