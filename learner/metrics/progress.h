// How far a run has come, across all its restarts.
#ifndef ROLLPACK_LEARNER_METRICS_PROGRESS_H_
#define ROLLPACK_LEARNER_METRICS_PROGRESS_H_

#include <cstdint>
#include <map>
#include <string>

namespace rollpack {

// What became of every step. The server, the buffer and the trainer each count their own part, so
// these equations hold at a run's end only if no step was lost:
//   received = stored + discarded
//   stored = trained + pending + dropped
struct Ledger {
  int64_t received = 0;
  int64_t stored = 0;
  std::map<std::string, int64_t> discarded = {};
  int64_t trained = 0;
  int64_t pending = 0;
  std::map<std::string, int64_t> dropped = {};

  bool operator==(const Ledger&) const = default;
};

inline Ledger& operator+=(Ledger& total, const Ledger& other) {
  total.received += other.received;
  total.stored += other.stored;
  total.trained += other.trained;
  total.pending += other.pending;
  for (const auto& [reason, steps] : other.discarded) total.discarded[reason] += steps;
  for (const auto& [reason, steps] : other.dropped) total.dropped[reason] += steps;
  return total;
}

// One rank's part in a run that has ended.
struct RankSummary {
  int64_t steps = 0;    // Rank 0 also has all the steps from before the latest resume.
  int64_t batches = 0;  // Since the latest resume, without those that the rank sat out.
  uint64_t weights_checksum = 0;
};

struct Progress {
  double seconds = 0;
  int64_t batches = 0;  // Also the policy's version.
  int64_t batch_transfers = 0;
  Ledger ledger = {};

  bool operator==(const Progress&) const = default;
};

// A checkpoint holds no rows, so the steps that were received but not yet trained on count as lost
// to the restart.
inline Progress AfterRestart(Progress progress) {
  Ledger& ledger = progress.ledger;
  int64_t held = ledger.received - ledger.stored;
  for (const auto& [reason, steps] : ledger.discarded) held -= steps;
  int64_t queued = ledger.stored - ledger.trained;
  for (const auto& [reason, steps] : ledger.dropped) queued -= steps;
  if (held > 0) ledger.discarded["restart"] += held;
  if (queued > 0) ledger.dropped["restart"] += queued;
  ledger.pending = 0;
  return progress;
}

}  // namespace rollpack

#endif  // ROLLPACK_LEARNER_METRICS_PROGRESS_H_
