#include "learner/metrics/reports.h"

#include <algorithm>
#include <cmath>
#include <ctime>
#include <numeric>
#include <utility>

#include "learner/metrics/json.h"
#include "learner/metrics/statistics.h"
#include "learner/metrics/thread_times.h"
#include "rollpack/service/server_report.h"

namespace rollpack {
namespace {

using nlohmann::json;

// Returns total / count, or null if the count is not positive.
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

// The two games of a pair share their deal, so a pair is one sample. A last game without a partner
// would favour one seat, and is left out. If all pairs are equal, they give no interval.
SampleStatistics StatisticsOf(const Report& report) {
  const std::vector<double>& returns = report.returns;
  SampleStatistics games = SampleStatistics::Of(returns);
  if (report.opponent.empty() || returns.size() < 2) return games;
  std::vector<double> means;
  for (size_t i = 0; i + 1 < returns.size(); i += 2)
    means.push_back((returns[i] + returns[i + 1]) / 2);
  const SampleStatistics pairs = SampleStatistics::Of(means);
  return {pairs.mean, games.deviation, pairs.margin > 0 ? pairs.margin : NAN};
}

json MatchFigures(const Report& report, const SampleStatistics& returns) {
  json all = {{"eval_opponent", report.opponent}};
  // Local best response is reported as the policy's loss, and a match as the policy's gain.
  const bool is_lbr = report.opponent == Report::kLocalBestResponse;
  if (report.in_big_blinds) {
    const std::string name = is_lbr ? "lbr_mbb" : "eval_mbb";
    const double mbb = (is_lbr ? -1000 : 1000) * returns.mean;
    all.update({{name, mbb},
                {name + "_low", mbb - 1000 * returns.margin},
                {name + "_high", mbb + 1000 * returns.margin}});
  }
  if (is_lbr) return all;
  const auto share = [&](auto is_counted) {
    return Ratio(std::ranges::count_if(report.returns, is_counted), report.returns.size());
  };
  all.update({{"eval_wins", share([](double value) { return value > 0; })},
              {"eval_draws", share([](double value) { return value == 0; })},
              {"eval_losses", share([](double value) { return value < 0; })}});
  return all;
}

// A figure that is NaN becomes null.
json ToJson(const Report& report) {
  if (report.exploitability) return {{"exploitability", *report.exploitability}};
  const SampleStatistics returns = StatisticsOf(report);
  const std::vector<int64_t>& lengths = report.lengths;
  json all = {
      {"eval_episodes", report.returns.size()},
      {"eval_cut", report.cut},
      {"eval_return", returns.mean},
      {"eval_return_std", returns.deviation},
      {"eval_return_low", returns.mean - returns.margin},
      {"eval_return_high", returns.mean + returns.margin},
      {"eval_length", Ratio(std::reduce(lengths.begin(), lengths.end(), 0.0), lengths.size())}};
  if (!report.info.empty()) all["eval_info"] = report.info;
  if (!report.opponent.empty()) all.update(MatchFigures(report, returns));
  return all;
}

json ToJson(const Timeline::Totals& time) {
  json all;
  for (size_t i = 0; i < time.size(); ++i) all[NameOf(static_cast<Activity>(i))] = time[i];
  all.erase(NameOf(Activity::kCopy));  // Only a trace has the device's times.
  if (all[NameOf(Activity::kAllReduce)] == 0) all.erase(NameOf(Activity::kAllReduce));
  return all;
}

json WithEpisodes(const Report& report) {
  json all = ToJson(report);
  if (!report.exploitability)
    all.update({{"eval_returns", report.returns}, {"eval_lengths", report.lengths}});
  return all;
}

// Names from environments, and messages, may not be UTF-8.
std::string Dump(const json& value, int indent = -1) {
  return value.dump(indent, ' ', false, json::error_handler_t::replace);
}

// Names the part that limits throughput. That is the trainer, unless the trainer often waits for
// batches. Then it is the feed or inference if either is busy half the time, and otherwise the
// actors.
json Bottleneck(const Summary& summary) {
  const auto share = [&](Activity activity) {
    return summary.time[static_cast<size_t>(activity)] / summary.time_in_all;
  };
  const auto advise = [](const char* part, const TuningAdvice& advice) {
    return json{{"part", part},
                {"key", advice.key},
                {"change", advice.change},
                {"changes_learning", advice.changes_learning}};
  };
  if (share(Activity::kTraining) >= share(Activity::kWaiting) * 2)
    return advise("trainer", summary.if_training_is_slowest);
  if (share(Activity::kGather) >= std::max(0.5, share(Activity::kInference)))
    return advise("feed", {"learner.gather_threads", "raise", /*changes_learning=*/false});
  if (share(Activity::kInference) >= 0.5)
    return advise("inference", summary.if_inference_is_slowest);
  return advise("actors", {"actors.count"});
}

}  // namespace

std::string FormatEvaluation(const Evaluation& evaluation, const std::string& env_name) {
  json all = WithEpisodes(evaluation.report);
  all["steps"] = evaluation.progress.ledger.trained;
  all["env_name"] = env_name;
  return Dump(all);
}

double ScoreOf(const Report& report) {
  return report.exploitability ? -*report.exploitability : StatisticsOf(report).mean;
}

double FractionDone(const Config::Run& limits, const Progress& progress) {
  const double by_steps = limits.steps == 0 ? 0
                                            : static_cast<double>(progress.ledger.trained) /
                                                  static_cast<double>(limits.steps);
  const double by_time = limits.seconds == 0 ? 0 : progress.seconds / limits.seconds;
  return std::min(1.0, std::max(by_steps, by_time));
}

MetricsWindow::MetricsWindow(Config::Run limits, Progress start)
    : limits_(std::move(limits)), start_(std::move(start)) {}

void MetricsWindow::AddBatches(const TrainStats& stats, double learning_rate) {
  batches_ += stats.batches;
  updates_ += stats.updates;
  steps_ += stats.steps;
  total_lag_ += stats.total_lag;
  learning_rate_ = learning_rate;
  for (const auto& [name, value] : stats.losses) {
    loss_totals_[name] += value * static_cast<double>(stats.batches);
  }
}

bool MetricsWindow::IsDue(const Progress& now) const {
  constexpr int64_t kDefaultLines = 50;
  const int64_t every = limits_.log_steps > 0 ? limits_.log_steps : limits_.steps / kDefaultLines;
  return seconds(now) >= 1 ||
         (every > 0 && now.ledger.trained / every > start_.ledger.trained / every);
}

std::string MetricsWindow::Close(const Progress& now, const ServerStats& server,
                                 const Latencies& latencies, const std::vector<Episode>& episodes,
                                 const Timeline::Totals& time) {
  const double done = FractionDone(limits_, now);
  const Episode sum = Sum(episodes);
  json line = now;
  line["steps"] = now.ledger.trained;
  line["steps_per_second"] = Ratio(now.ledger.trained - start_.ledger.trained, seconds(now));
  line["cpu_seconds"] = Ratio(std::clock(), CLOCKS_PER_SEC);
  std::map<std::string, double> by_job = CpuSecondsByJob();
  by_job["socket"] -= server.quick_inference_seconds;
  by_job["inference"] += server.quick_inference_seconds;
  // A thread that has ended no longer counts, so its job keeps the figure that it had.
  for (auto& [job, seconds] : by_job) seconds = std::max(seconds, cpu_seconds_by_job_[job]);
  line["cpu_seconds_by_job"] = by_job;
  line["time"] = ToJson(time);
  line["fraction_done"] = done;
  line["seconds_left"] = Ratio((1 - done) * seconds(now), done - FractionDone(limits_, start_));
  line["episodes"] = episodes.size();
  line["episode_return"] = Ratio(sum.total_reward, episodes.size());
  line["episode_length"] = Ratio(sum.length, episodes.size());
  InfoMeans info;
  for (const Episode& episode : episodes) info.Add(episode.info);
  if (const auto means = info.means(); !means.empty()) line["info"] = means;
  line["updates"] = updates_;
  line["lag"] = Ratio(total_lag_, steps_);
  line.update(ServerReport(server, latencies));
  if (steps_ > 0) line["learning_rate"] = learning_rate_;
  for (const auto& [name, total] : loss_totals_) {
    line[name] = Ratio(total, batches_);
  }
  if (evaluation_) {
    line.update(ToJson(evaluation_->report));
    line["eval_steps"] = evaluation_->progress.ledger.trained;
  }
  *this = MetricsWindow(limits_, now);
  cpu_seconds_by_job_ = std::move(by_job);
  return Dump(line);
}

std::string Summary::Json() const {
  json summary = progress;
  summary["status"] = status;
  if (!error.empty()) summary["error"] = error;
  summary["device"] = device;
  summary["steps"] = progress.ledger.trained;
  summary["steps_per_second"] = Ratio(progress.ledger.trained, progress.seconds);
  summary["algorithm"] = algorithm;
  summary.update(WithEpisodes(evaluation));
  if (best) summary["best"] = {{"steps", best->steps}, {"score", best->score}};
  if (reached_return) summary["reached_return"] = true;
  for (const auto& [steps, batches, checksum] : ranks) {
    summary["ranks"].push_back(
        {{"steps", steps},
         {"batches", batches},
         {"weights_checksum", absl::StrCat(absl::Hex(checksum, absl::kZeroPad16))}});
  }
  summary["warnings"] = warnings;
  summary["evaluations"] = evaluations;
  summary["evaluations_skipped"] = evaluations_skipped;
  if (time_in_all > 0) {
    summary["time"] = ToJson(time);
    summary["time"]["all"] = time_in_all;
    summary["bottleneck"] = Bottleneck(*this);
  }
  return Dump(summary, 2);
}

}  // namespace rollpack
