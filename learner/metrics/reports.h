// The lines of metrics.jsonl, and summary.json (docs/runs.md).
#ifndef ROLLPACK_LEARNER_METRICS_REPORTS_H_
#define ROLLPACK_LEARNER_METRICS_REPORTS_H_

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "learner/metrics/progress.h"
#include "learner/metrics/timeline.h"
#include "learner/training/learner.h"
#include "rollpack/learner/config.h"
#include "rollpack/schema/episode_sums.h"
#include "rollpack/service/latencies.h"
#include "rollpack/service/server_options.h"

namespace rollpack {

// The run's progress from 0 to 1, towards whichever of run.steps and run.seconds is closer to being
// reached. 0 if neither limit is set.
double FractionDone(const Config::Run& limits, const Progress& progress);

struct Evaluation {
  Progress progress;  // The run's, when it had the evaluated policy.
  Report report;
};

// The mean return, or the exploitability negated, so that higher is better.
double ScoreOf(const Report& report);

struct BestScore {
  int64_t steps;
  double score;
};

// Formats the evaluation as one JSON object.
std::string FormatEvaluation(const Evaluation& evaluation, const std::string& env_name);

// Gathers what happens between two lines of metrics.
class MetricsWindow {
 public:
  MetricsWindow(Config::Run limits, Progress start);

  void AddBatches(const TrainStats& stats, double learning_rate);
  void AddEvaluation(Evaluation evaluation) { evaluation_ = std::move(evaluation); }
  double seconds(const Progress& now) const { return now.seconds - start_.seconds; }
  // Whether a second has passed, or the steps have reached another multiple of run.log_steps.
  bool IsDue(const Progress& now) const;
  // Returns the line, and starts the next window.
  std::string Close(const Progress& now, const ServerStats& server, const Latencies& latencies,
                    const std::vector<Episode>& episodes, const Timeline::Totals& time);

 private:
  Config::Run limits_;
  Progress start_;
  int64_t batches_ = 0;
  int64_t updates_ = 0;
  int64_t steps_ = 0;
  int64_t total_lag_ = 0;
  double learning_rate_ = 0;
  std::map<std::string, double> loss_totals_;
  std::map<std::string, double> cpu_seconds_by_job_;  // As of the last line.
  std::optional<Evaluation> evaluation_;
};

struct Summary {
  std::string status;  // "finished", "interrupted" or "failed".
  std::string error;
  std::string device;
  std::string algorithm;
  Progress progress;
  Report evaluation;  // The evaluation of the final policy.
  std::optional<BestScore> best = std::nullopt;
  bool reached_return = false;
  std::vector<RankSummary> ranks = {};  // Empty if the run failed.
  // The members below cover only the time since the run last started or resumed.
  std::vector<std::string> warnings = {};
  int64_t evaluations = 0;
  int64_t evaluations_skipped = 0;
  Timeline::Totals time = {};
  double time_in_all = 0;
  TuningAdvice if_training_is_slowest = {};
  TuningAdvice if_inference_is_slowest = {"actors.envs"};

  std::string Json() const;
};

}  // namespace rollpack

#endif  // ROLLPACK_LEARNER_METRICS_REPORTS_H_
