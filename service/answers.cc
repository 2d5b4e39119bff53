#include "service/answers.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "schema/status.h"
#include "service/draw.h"

namespace rollpack {
namespace {

// Copies the group's rows of an array, which may be empty.
template <typename T>
void Keep(std::span<const T> all, int64_t first, int64_t rows, int64_t width, std::vector<T>& own) {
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

absl::Status Answers::Check(const Policy::Reply& reply, int64_t rows) {
  const auto has = [&](const auto& array, int64_t width) {
    return std::ssize(array) >= rows * width;
  };
  const auto may_have = [&](std::span<const float> array) {
    return array.empty() || has(array, spec_.actions);
  };
  const bool draws = reply.log_probs.empty();
  const bool has_actions =
      spec_.is_continuous()
          ? (draws ? has(reply.mean, spec_.actions) && has(reply.log_std, spec_.actions)
                   : has(reply.values, spec_.actions))
          : (draws ? has(reply.action_probs, spec_.actions) : has(reply.actions, 1));
  if (!has_actions || !(draws || has(reply.log_probs, 1)) || !may_have(reply.action_probs) ||
      !may_have(reply.sample_probs)) {
    return absl::InternalError("the policy gave too few probabilities or actions");
  }
  const Spec none;
  const Spec& extras = reply.extra_fields != nullptr ? *reply.extra_fields : none;
  if (extra_fields_ == nullptr) extra_fields_ = std::make_shared<Spec>(extras);
  if (extras == *extra_fields_) return absl::OkStatus();
  return About("the policy's answer differs from its first", extra_fields_->Expect(extras));
}

absl::Status Answers::Give(const Policy::Reply& reply, int64_t first, Group& group) {
  group.policy_version = reply.version;
  Keep(reply.log_probs, first, group.envs(), 1, group.log_probs);
  if (!AllFinite(group.log_probs)) return Invalid("the policy's log_prob is not finite");
  group.log_probs.resize(group.envs());
  GiveExtras(reply, first, group);
  return spec_.is_continuous() ? GiveValues(reply, first, group) : GiveChoices(reply, first, group);
}

absl::Status Answers::GiveChoices(const Policy::Reply& reply, int64_t first, Group& group) {
  Keep(reply.action_probs, first, group.envs(), spec_.actions, group.action_probs);
  Keep(reply.sample_probs, first, group.envs(), spec_.actions, group.sample_probs);
  Keep(reply.actions, first, group.envs(), 1, group.actions);
  group.actions.resize(group.envs());
  const std::span<const float> behaviour =
      group.sample_probs.empty() ? group.action_probs : group.sample_probs;
  const Spec& row = spec_.observation;
  const std::optional<size_t> mask = row.Find(fields::kActionMask);
  std::uniform_real_distribution<double> uniform;
  for (int64_t env = 0; env < group.envs(); ++env) {
    int64_t& action = group.actions[env];
    if (reply.log_probs.empty()) {
      const std::optional<Drawn> drawn =
          Draw(behaviour.subspan(env * spec_.actions, spec_.actions), uniform(random_));
      if (!drawn) return NoProbabilities(env);
      action = drawn->action;
      group.log_probs[env] = drawn->log_prob;
    }
    if (action < 0 || action >= spec_.actions) {
      return Invalid("the policy's action ", action, " is outside 0 to ", spec_.actions - 1);
    }
    if (mask && group.observations[env * row.row_bytes() + row.offset(*mask) + action] == 0) {
      return Invalid("the policy chose action ", action, ", which action_mask forbids");
    }
  }
  return absl::OkStatus();
}

absl::Status Answers::GiveValues(const Policy::Reply& reply, int64_t first, Group& group) {
  const int64_t width = spec_.actions;
  if (!reply.log_probs.empty()) {
    Keep(reply.values, first, group.envs(), width, group.values);
    return AllFinite(group.values) ? absl::OkStatus()
                                   : Invalid("the policy's action is not finite");
  }
  std::normal_distribution<double> normal;
  group.values.resize(group.envs() * width);
  for (int64_t env = 0; env < group.envs(); ++env) {
    const std::optional<float> log_prob = DrawGaussian(
        reply.mean.subspan((first + env) * width), reply.log_std.subspan((first + env) * width),
        [&] { return normal(random_); }, std::span(group.values).subspan(env * width, width));
    if (!log_prob) return NoProbabilities(env);
    group.log_probs[env] = *log_prob;
  }
  return absl::OkStatus();
}

void Answers::GiveExtras(const Policy::Reply& reply, int64_t first, Group& group) const {
  const Spec& spec = *extra_fields_;
  if (group.extra_fields == nullptr) group.extra_fields = extra_fields_;
  group.extras.resize(group.envs() * spec.row_bytes());
  for (size_t i = 0; i < spec.size(); ++i) {
    const int64_t bytes = spec[i].bytes();
    for (int64_t env = 0; env < group.envs(); ++env) {
      std::memcpy(&group.extras[env * spec.row_bytes() + spec.offset(i)],
                  reply.extras[i][first + env], bytes);
    }
  }
}

}  // namespace rollpack
