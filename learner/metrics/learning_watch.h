// Notices when learning looks broken although every number is finite.
#ifndef ROLLPACK_LEARNER_METRICS_LEARNING_WATCH_H_
#define ROLLPACK_LEARNER_METRICS_LEARNING_WATCH_H_

#include <functional>
#include <map>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "learner/metrics/statistics.h"

namespace rollpack {

// Gives each kind of warning once. Single-threaded.
class LearningWatch {
 public:
  explicit LearningWatch(std::function<void(const std::string&)> notify)
      : notify_(std::move(notify)) {}

  // `metrics` are the means of some batches, as in TrainStats::losses.
  void AddMetrics(const std::map<std::string, double>& metrics);
  // Takes the returns of training episodes, in order.
  void AddReturns(std::span<const double> returns);
  // Call at the end of training. Warns if the run has lost most of what it had gained.
  void Finish();

  const std::vector<std::string>& warnings() const { return warnings_; }

 private:
  void Warn(const std::string& kind, const std::string& text);

  std::function<void(const std::string&)> notify_;
  std::set<std::string> kinds_;
  std::vector<std::string> warnings_;
  std::vector<double> returns_;  // Too few, so far, to be judged together.
  std::optional<SampleStatistics> first_;
  SampleStatistics best_;
  SampleStatistics last_;
};

}  // namespace rollpack

#endif  // ROLLPACK_LEARNER_METRICS_LEARNING_WATCH_H_
