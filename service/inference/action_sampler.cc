#include "service/inference/action_sampler.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "rollpack/schema/status.h"
#include "service/inference/draw.h"

namespace rollpack {
namespace {

// Copies one request's rows of an array, which may be empty.
template <typename T>
void CopyRows(std::span<const T> all, int64_t first, int64_t rows, int64_t width,
              std::vector<T>& own) {
  if (!all.empty()) all = all.subspan(first * width, rows * width);
  own.assign(all.begin(), all.end());
}

bool AllFinite(std::span<const float> values) {
  return std::ranges::all_of(values, [](float value) { return std::isfinite(value); });
}

absl::Status NoProbabilities(int64_t env) {
  return Invalid("the policy has no valid probabilities for the observation of environment ", env);
}

}  // namespace

absl::Status ActionSampler::Check(const Policy::Reply& reply, int64_t rows) {
  const auto has = [&](const auto& array, int64_t width) {
    return std::ssize(array) >= rows * width;
  };
  const auto may_have = [&](std::span<const float> array) {
    return array.empty() || has(array, spec_.actions);
  };
  const bool server_samples = reply.log_probs.empty();
  const bool has_actions =
      spec_.is_continuous()
          ? (server_samples ? has(reply.mean, spec_.actions) && has(reply.log_std, spec_.actions)
                            : has(reply.values, spec_.actions))
          : (server_samples ? has(reply.action_probs, spec_.actions) : has(reply.actions, 1));
  if (!has_actions || !(server_samples || has(reply.log_probs, 1)) ||
      !may_have(reply.action_probs) || !may_have(reply.sample_probs)) {
    return absl::InternalError("the policy gave too few probabilities or actions");
  }
  const Spec none;
  const Spec& extras = reply.extra_fields != nullptr ? *reply.extra_fields : none;
  if (extra_fields_ == nullptr) extra_fields_ = std::make_shared<Spec>(extras);
  if (extras == *extra_fields_) return absl::OkStatus();
  return About("the policy's answer differs from its first", extra_fields_->Expect(extras));
}

absl::Status ActionSampler::FillAnswer(const Policy::Reply& reply, int64_t first,
                                       const PolicyRequest& request, PolicyAnswer& answer) {
  answer.policy_version = reply.version;
  CopyRows(reply.log_probs, first, request.rows(), 1, answer.log_probs);
  if (!AllFinite(answer.log_probs)) return Invalid("the policy's log_prob is not finite");
  answer.log_probs.resize(request.rows());
  FillExtras(reply, first, request, answer);
  return spec_.is_continuous() ? FillContinuous(reply, first, request, answer)
                               : FillDiscrete(reply, first, request, answer);
}

absl::Status ActionSampler::FillDiscrete(const Policy::Reply& reply, int64_t first,
                                         const PolicyRequest& request, PolicyAnswer& answer) {
  CopyRows(reply.action_probs, first, request.rows(), spec_.actions, answer.action_probs);
  CopyRows(reply.sample_probs, first, request.rows(), spec_.actions, answer.sample_probs);
  CopyRows(reply.actions, first, request.rows(), 1, answer.actions);
  answer.actions.resize(request.rows());
  const std::span<const float> behaviour =
      answer.sample_probs.empty() ? answer.action_probs : answer.sample_probs;
  const Spec& row = spec_.observation;
  const std::optional<size_t> mask = row.Find(fields::kActionMask);
  for (int64_t env = 0; env < request.rows(); ++env) {
    int64_t& action = answer.actions[env];
    if (reply.log_probs.empty()) {
      const std::optional<SampledAction> drawn =
          Draw(behaviour.subspan(env * spec_.actions, spec_.actions), uniform_.Unit());
      if (!drawn) return NoProbabilities(env);
      action = drawn->action;
      answer.log_probs[env] = drawn->log_prob;
    }
    if (action < 0 || action >= spec_.actions) {
      return Invalid("the policy's action ", action, " is outside 0 to ", spec_.actions - 1);
    }
    if (mask && request.observations[env * row.row_bytes() + row.offset(*mask) + action] == 0) {
      return Invalid("the policy chose action ", action, ", which action_mask forbids");
    }
  }
  return absl::OkStatus();
}

absl::Status ActionSampler::FillContinuous(const Policy::Reply& reply, int64_t first,
                                           const PolicyRequest& request, PolicyAnswer& answer) {
  const int64_t width = spec_.actions;
  if (!reply.log_probs.empty()) {
    CopyRows(reply.values, first, request.rows(), width, answer.values);
    return AllFinite(answer.values) ? absl::OkStatus()
                                    : Invalid("the policy's action is not finite");
  }
  std::normal_distribution<double> normal;
  answer.values.resize(request.rows() * width);
  for (int64_t env = 0; env < request.rows(); ++env) {
    const std::optional<float> log_prob = DrawGaussian(
        reply.mean.subspan((first + env) * width), reply.log_std.subspan((first + env) * width),
        [&] { return normal(random_); }, std::span(answer.values).subspan(env * width, width));
    if (!log_prob) return NoProbabilities(env);
    answer.log_probs[env] = *log_prob;
  }
  return absl::OkStatus();
}

void ActionSampler::FillExtras(const Policy::Reply& reply, int64_t first,
                               const PolicyRequest& request, PolicyAnswer& answer) const {
  const Spec& spec = *extra_fields_;
  if (answer.extra_fields == nullptr) answer.extra_fields = extra_fields_;
  answer.extras.resize(request.rows() * spec.row_bytes());
  for (size_t i = 0; i < spec.size(); ++i) {
    const int64_t bytes = spec[i].bytes();
    for (int64_t env = 0; env < request.rows(); ++env) {
      std::memcpy(&answer.extras[env * spec.row_bytes() + spec.offset(i)],
                  reply.extras[i][first + env], bytes);
    }
  }
}

}  // namespace rollpack
