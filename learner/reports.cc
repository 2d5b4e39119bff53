#include "learner/reports.h"

#include <algorithm>
#include <ctime>
#include <numeric>
#include <utility>

#include "learner/json.h"
#include "service/server_report.h"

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

json ToJson(const Report& report) {
  if (report.exploitability) return {{"exploitability", *report.exploitability}};
  const auto mean = [](const auto& all) {
    return Ratio(std::reduce(all.begin(), all.end(), 0.0), all.size());
  };
  return {{"eval_episodes", report.returns.size()},
          {"eval_cut", report.cut},
          {"eval_return", mean(report.returns)},
          {"eval_length", mean(report.lengths)}};
}

// The trainer is the limit unless it waits. It then waits for whatever is busy, or for the actors.
json Bottleneck(const Summary& summary) {
  const auto share = [&](Activity activity) {
    return summary.time[static_cast<size_t>(activity)] / summary.time_in_all;
  };
  const auto is = [](const char* part, const char* key, const char* change) {
    return json{{"part", part}, {"key", key}, {"change", change}};
  };
  if (share(Activity::kTraining) >= share(Activity::kWaiting) * 2) {
    if (summary.algorithm == "dqn") return is("trainer", "dqn.samples_per_insert", "lower");
    return is("trainer", "learner.batch_size", "raise");
  }
  if (share(Activity::kGather) >= std::max(0.5, share(Activity::kInference))) {
    return is("feed", "learner.gather_threads", "raise");
  }
  if (share(Activity::kInference) >= 0.5) return is("inference", "actors.envs", "raise");
  return is("actors", "actors.count", "raise");
}

}  // namespace

std::string FormatEvaluation(const Evaluation& evaluation) {
  json all = ToJson(evaluation.report);
  all["steps"] = evaluation.steps;
  return all.dump();
}

double FractionDone(const Config::Run& limits, const Progress& progress) {
  const double by_steps = limits.steps == 0 ? 0
                                            : static_cast<double>(progress.ledger.trained) /
                                                  static_cast<double>(limits.steps);
  const double by_time = limits.seconds == 0 ? 0 : progress.seconds / limits.seconds;
  return std::min(1.0, std::max(by_steps, by_time));
}

MetricsWindow::MetricsWindow(Config::Run limits, Progress start)
    : limits_(limits), start_(std::move(start)) {}

void MetricsWindow::AddBatches(const Learner::Outcome& outcome, double learning_rate) {
  batches_ += outcome.batches;
  steps_ += outcome.steps;
  total_lag_ += outcome.total_lag;
  learning_rate_ = learning_rate;
  for (const auto& [name, value] : outcome.losses) {
    loss_totals_[name] += value * static_cast<double>(outcome.batches);
  }
}

std::string MetricsWindow::Close(const Progress& now, const ServerStats& server,
                                 const Latencies& latencies, const std::vector<Episode>& episodes) {
  const double done = FractionDone(limits_, now);
  const Episode sum = Sum(episodes);
  json line = now;
  line["steps"] = now.ledger.trained;
  line["steps_per_second"] = Ratio(now.ledger.trained - start_.ledger.trained, seconds(now));
  line["cpu_seconds"] = Ratio(std::clock(), CLOCKS_PER_SEC);
  line["fraction_done"] = done;
  line["seconds_left"] = Ratio((1 - done) * seconds(now), done - FractionDone(limits_, start_));
  line["episodes"] = episodes.size();
  line["episode_return"] = Ratio(sum.total_reward, episodes.size());
  line["episode_length"] = Ratio(sum.length, episodes.size());
  line["lag"] = Ratio(total_lag_, steps_);
  line.update(ServerReport(server, latencies));
  if (steps_ > 0) line["learning_rate"] = learning_rate_;
  for (const auto& [name, total] : loss_totals_) {
    line[name] = Ratio(total, batches_);
  }
  if (evaluation_) {
    line.update(ToJson(evaluation_->report));
    line["eval_steps"] = evaluation_->steps;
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
  summary.update(ToJson(evaluation));
  summary["evaluations"] = evaluations;
  summary["evaluations_skipped"] = evaluations_skipped;
  if (time_in_all > 0) {
    for (size_t i = 0; i < time.size(); ++i)
      summary["time"][NameOf(static_cast<Activity>(i))] = time[i];
    summary["time"].erase(NameOf(Activity::kCopy));  // Only a trace has the device's times.
    summary["time"]["all"] = time_in_all;
    summary["bottleneck"] = Bottleneck(*this);
  }
  return summary.dump(2, ' ', false, json::error_handler_t::replace);
}

}  // namespace rollpack
