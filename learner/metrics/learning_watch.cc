#include "learner/metrics/learning_watch.h"

#include <array>
#include <cmath>

#include <absl/strings/str_format.h>

namespace rollpack {

void LearningWatch::AddMetrics(const std::map<std::string, double>& metrics) {
  struct Limit {
    const char* metric;
    double most;
    const char* meaning;
  };
  // Healthy runs stay orders of magnitude below each limit.
  constexpr std::array kLimits = {
      Limit{"approx_kl", 1,
            "so one batch changes the policy beyond recognition; lower learner.learning_rate or "
            "learner.epochs, or set ppo.target_kl"},
      Limit{"action_std", 20, "so the actions are noise; lower ppo.entropy_weight"},
      Limit{"q_values", 1e8,
            "so the values are running away; lower learner.learning_rate or the rewards"},
      Limit{"temperature", 1e3, "so the policy cannot reach sac.target_entropy; lower that key"}};
  for (const auto& [metric, most, meaning] : kLimits) {
    const auto found = metrics.find(metric);
    if (found != metrics.end() && std::abs(found->second) > most)
      Warn(metric, absl::StrFormat("%s is %.3g, %s", metric, found->second, meaning));
  }
}

void LearningWatch::AddReturns(std::span<const double> returns) {
  constexpr size_t kLeastEpisodes = 30;
  returns_.insert(returns_.end(), returns.begin(), returns.end());
  if (returns_.size() < kLeastEpisodes) return;
  last_ = SampleStatistics::Of(std::exchange(returns_, {}));
  if (!first_) first_ = best_ = last_;
  if (last_.mean - last_.margin > best_.mean - best_.margin) best_ = last_;
}

void LearningWatch::Finish() {
  if (!first_) return;
  const double gained = best_.mean - first_->mean;
  const double lost = best_.mean - last_.mean;
  const double noise = 2 * (best_.margin + std::max(first_->margin, last_.margin));
  if (gained <= noise || lost <= std::max(gained / 2, noise)) return;
  Warn("return", absl::StrFormat("the training return fell from %.4g to %.4g; lower "
                                 "learner.learning_rate, or use best.safetensors",
                                 best_.mean, last_.mean));
}

void LearningWatch::Warn(const std::string& kind, const std::string& text) {
  if (!kinds_.insert(kind).second) return;
  warnings_.push_back(text);
  notify_("warning: learning looks broken: " + text);
}

}  // namespace rollpack
