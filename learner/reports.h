// The lines of metrics.jsonl, and summary.json (docs/runs.md).
#ifndef ROLLPACK_LEARNER_REPORTS_H_
#define ROLLPACK_LEARNER_REPORTS_H_

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "learner/config.h"
#include "learner/learner.h"
#include "learner/progress.h"
#include "learner/timeline.h"
#include "schema/episode_sums.h"
#include "service/latencies.h"
#include "service/server_options.h"

namespace rollpack {

// From 0 to 1, by whichever of run.steps and run.seconds is nearer. 0 if neither is set.
double FractionDone(const Config::Run& limits, const Progress& progress);

struct Evaluation {
  int64_t steps = 0;  // That its policy had trained on.
  Report report;
};

// As one JSON object.
std::string FormatEvaluation(const Evaluation& evaluation);

// Gathers what happens between two lines of metrics.
class MetricsWindow {
 public:
  MetricsWindow(Config::Run limits, Progress start);

  void AddBatches(const Learner::Outcome& outcome, double learning_rate);
  void AddEvaluation(Evaluation evaluation) { evaluation_ = std::move(evaluation); }
  double seconds(const Progress& now) const { return now.seconds - start_.seconds; }
  // Returns the line, and starts the next window.
  std::string Close(const Progress& now, const ServerStats& server, const Latencies& latencies,
                    const std::vector<Episode>& episodes);

 private:
  Config::Run limits_;
  Progress start_;
  int64_t batches_ = 0;
  int64_t steps_ = 0;
  int64_t total_lag_ = 0;
  double learning_rate_ = 0;
  std::map<std::string, double> loss_totals_;
  std::optional<Evaluation> evaluation_;
};

struct Summary {
  std::string status;  // "finished", "interrupted" or "failed".
  std::string error;
  std::string device;
  Progress progress;
  Report evaluation;  // Of the final policy.
  // These cover the time since the last start.
  int64_t evaluations = 0;
  int64_t evaluations_skipped = 0;
  Timeline::Totals time = {};
  double time_in_all = 0;
  std::string algorithm;

  std::string Json() const;
};

}  // namespace rollpack

#endif  // ROLLPACK_LEARNER_REPORTS_H_
