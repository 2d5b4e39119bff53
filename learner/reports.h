// The lines of metrics.jsonl, and summary.json (docs/runs.md).
#ifndef ROLLPACK_LEARNER_REPORTS_H_
#define ROLLPACK_LEARNER_REPORTS_H_

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "learner/config.h"
#include "learner/progress.h"
#include "service/group.h"
#include "service/server_options.h"

namespace rollpack {

// From 0 to 1, by whichever of run.steps and run.seconds is nearer. 0 if neither is set.
double FractionDone(const Config::Run& limits, const Progress& progress);

// Gathers what happens between two lines of metrics.
class MetricsWindow {
 public:
  MetricsWindow(Config::Run limits, Progress start);

  // `total_lag` is summed over the batch's `steps`, dropped ones included.
  void AddBatch(int64_t steps, int64_t total_lag, double learning_rate,
                const std::map<std::string, double>& losses);
  double seconds(const Progress& now) const { return now.seconds - start_.seconds; }
  // Returns the line, and starts the next window.
  std::string Close(const Progress& now, const ServerStats& server,
                    const std::vector<Episode>& episodes);

 private:
  Config::Run limits_;
  Progress start_;
  int64_t steps_ = 0;
  int64_t total_lag_ = 0;
  double learning_rate_ = 0;
  std::map<std::string, double> loss_totals_;
};

struct Summary {
  std::string status;  // "finished", "interrupted" or "failed".
  std::string error;
  std::string device;
  Progress progress;
  std::vector<Episode> evaluation;

  std::string Json() const;
};

}  // namespace rollpack

#endif  // ROLLPACK_LEARNER_REPORTS_H_
