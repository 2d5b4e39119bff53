#include "learner/reports.h"

#include <algorithm>
#include <utility>

#include "learner/json.h"

namespace rollpack {
namespace {

using nlohmann::json;

// Null where there is nothing to divide by.
template <typename Total, typename Count>
json Ratio(Total total, Count count) {
  if (count <= 0) return nullptr;
  return static_cast<double>(total) / static_cast<double>(count);
}

Episode Sum(const std::vector<Episode>& episodes) {
  Episode sum;
  for (const Episode& episode : episodes) {
    sum.total_reward += episode.total_reward;
    sum.length += episode.length;
  }
  return sum;
}

}  // namespace

double FractionDone(const Config::Run& limits, const Progress& progress) {
  const double by_steps = limits.steps == 0 ? 0
                                            : static_cast<double>(progress.ledger.trained) /
                                                  static_cast<double>(limits.steps);
  const double by_time = limits.seconds == 0 ? 0 : progress.seconds / limits.seconds;
  return std::min(1.0, std::max(by_steps, by_time));
}

MetricsWindow::MetricsWindow(Config::Run limits, Progress start)
    : limits_(limits), start_(std::move(start)) {}

void MetricsWindow::AddBatch(int64_t steps, int64_t total_lag, double learning_rate,
                             const std::map<std::string, double>& losses) {
  steps_ += steps;
  total_lag_ += total_lag;
  learning_rate_ = learning_rate;
  for (const auto& [name, value] : losses) loss_totals_[name] += value;
}

std::string MetricsWindow::Close(const Progress& now, const ServerStats& server,
                                 const std::vector<Episode>& episodes) {
  const double done = FractionDone(limits_, now);
  const Episode sum = Sum(episodes);
  json line = now;
  line["steps"] = now.ledger.trained;
  line["steps_per_second"] = Ratio(now.ledger.trained - start_.ledger.trained, seconds(now));
  line["fraction_done"] = done;
  line["seconds_left"] = Ratio((1 - done) * seconds(now), done - FractionDone(limits_, start_));
  line["episodes"] = episodes.size();
  line["episode_return"] = Ratio(sum.total_reward, episodes.size());
  line["episode_length"] = Ratio(sum.length, episodes.size());
  line["lag"] = Ratio(total_lag_, steps_);
  line["actors"] = server.actors;
  line["refused_messages"] = server.refused_messages;
  if (steps_ > 0) line["learning_rate"] = learning_rate_;
  for (const auto& [name, total] : loss_totals_) {
    line[name] = Ratio(total, now.batches - start_.batches);
  }
  *this = MetricsWindow(limits_, now);
  return line.dump();
}

std::string Summary::Json() const {
  json summary = progress;
  summary["status"] = status;
  if (!error.empty()) summary["error"] = error;
  summary["device"] = device;
  summary["steps"] = progress.ledger.trained;
  summary["steps_per_second"] = Ratio(progress.ledger.trained, progress.seconds);
  summary["eval_episodes"] = evaluation.size();
  summary["eval_return"] = Ratio(Sum(evaluation).total_reward, evaluation.size());
  return summary.dump(2, ' ', false, json::error_handler_t::replace);
}

}  // namespace rollpack
