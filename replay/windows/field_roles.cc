#include "rollpack/replay/field_roles.h"

#include <algorithm>
#include <array>
#include <initializer_list>
#include <string>
#include <utility>

#include <absl/strings/ascii.h>

#include "replay/windows/window_tracker.h"
#include "rollpack/schema/status.h"

namespace rollpack {
namespace {

using Name = std::string_view;

// Each role, and the names that it has in Gymnasium, Stable-Baselines3, TorchRL, Tianshou, CleanRL,
// cpprb, RLlib, RLDS, D4RL and Minari.
constexpr auto kKnownNames = std::to_array<std::pair<Name, Name>>({
    {"reward", "reward"},
    {"reward", "rewards"},
    {"reward", "rew"},
    {"terminated", "terminated"},
    {"terminated", "termination"},
    {"terminated", "terminations"},
    {"terminated", "terminal"},
    {"terminated", "terminals"},
    {"terminated", "is_terminal"},
    {"truncated", "truncated"},
    {"truncated", "truncation"},
    {"truncated", "truncations"},
    {"truncated", "timeouts"},
    {"truncated", "TimeLimit.truncated"},
    {"truncated", "info.TimeLimit.truncated"},
    {"truncated", "infos.TimeLimit.truncated"},
    {"terminated", "terminateds"},
    {"terminated", "term"},
    {"truncated", "truncateds"},
    {"truncated", "trunc"},
    {"truncated", "timeout"},
    {"done", "is_last"},
    {"done", "done"},
    {"done", "dones"},
    {"done", "is_done"},
});
constexpr std::array<Name, 3> kFlagRoles = {"terminated", "truncated", "done"};
constexpr std::array<Name, 3> kNextPrefixes = {"next_", "next.", "next/"};

bool HasRole(Name name, Name role) {
  return std::ranges::count(kKnownNames, std::pair(role, name)) > 0;
}

bool HasNextPrefix(Name name) {
  return std::ranges::any_of(kNextPrefixes, [&](Name prefix) { return name.starts_with(prefix); });
}

// TorchRL keeps a step's reward and flags under "next".
bool HasRoleUnderNext(Name name, Name role) {
  return HasNextPrefix(name) && HasRole(name.substr(kNextPrefixes[0].size()), role);
}

bool IsUnder(Name name, Name parent) {
  return name.starts_with(parent) && (name.size() == parent.size() || name[parent.size()] == '.');
}

// The lengths of a ragged field `X` are the field `X@length`, and go wherever `X` goes.
Name WithoutLength(Name name) { return name.substr(0, name.rfind("@length")); }

bool HasAnyOf(Name name, std::initializer_list<Name> words) {
  return std::ranges::any_of(words, [&](Name word) { return name.find(word) != Name::npos; });
}

// Whether a field is named as an observation is. Numbered fields, such as `obs1` or an `obs` beside
// `obs3`, are a series of separate values instead.
bool LooksLikeTheObservation(const Spec& spec, const std::string& name) {
  const auto has_sibling = [&](const char* number) { return spec.Find(name + number).has_value(); };
  if (absl::ascii_isdigit(name.back()) ||
      std::ranges::any_of(std::array{"1", "_1", "3", "_3"}, has_sibling)) {
    return false;
  }
  return name == "s" || name == "o" || name == "ob" || HasAnyOf(name, {"obs", "state"});
}

template <typename Test>
std::vector<size_t> FieldsWhere(const Spec& spec, Test test) {
  std::vector<size_t> found;
  for (size_t i = 0; i < spec.size(); ++i) {
    if (test(i)) found.push_back(i);
  }
  return found;
}

}  // namespace

absl::Status CheckRoleNames(const Roles& roles) {
  for (const auto& [role, field] : roles) {
    if (role.size() > Spec::kMaxNameBytes || field.size() > Spec::kMaxNameBytes ||
        roles.size() > Spec::kMaxFields) {
      return Invalid("roles: has too many names, or one that is too long");
    }
    if (role == "reward" || role == "desired_goal" || role.starts_with("next_") ||
        std::ranges::count(kFlagRoles, role) > 0) {
      continue;
    }
    return Invalid("roles: there is no role ", Quote(role),
                   "; use reward, terminated, truncated, done, desired_goal, or next_X for a "
                   "successor");
  }
  return absl::OkStatus();
}

absl::Status CheckRolesAreSure(const ReplayOptions& options) {
  if (!WindowShape::Of(options).ends_with_episode) return absl::OkStatus();
  ASSIGN_OR_RETURN(const FieldRoles roles, FieldRoles::Create(options.spec, options.roles));
  RETURN_IF_ERROR(roles.CheckNoFlagIsMissed());
  return std::holds_alternative<NStep>(options.window) ? roles.CheckNoSuccessorIsMissed()
                                                       : absl::OkStatus();
}

bool IsRewardName(Name name, const Roles& roles) {
  const auto given = roles.find("reward");
  return given != roles.end() ? given->second == name
                              : HasRole(name, "reward") || HasRoleUnderNext(name, "reward");
}

std::vector<size_t> FieldRoles::EndFlags::all() const {
  std::vector<size_t> flags = terminated;
  flags.insert(flags.end(), truncated.begin(), truncated.end());
  flags.insert(flags.end(), done.begin(), done.end());
  return flags;
}

absl::StatusOr<FieldRoles> FieldRoles::Create(const Spec& spec, const Roles& roles) {
  const FieldRoles found(spec, roles);
  for (const auto& [role, field] : roles) {
    if (!field.empty() &&
        !(role.starts_with("next_") ? found.Has(field) : spec.Find(field).has_value()))
      return FieldError(field, "is missing, but roles gives it the role ", Quote(role));
  }
  return found;
}

bool FieldRoles::Has(Name name) const {
  return std::ranges::any_of(spec_.fields(),
                             [&](const Field& field) { return IsUnder(field.name, name); });
}

bool FieldRoles::IsCertain(size_t field) const {
  return IsGiven(field) || spec_[field].name == "terminated" || spec_[field].name == "truncated";
}

absl::Status FieldRoles::CheckNoFlagIsMissed() const {
  const auto is_given = [&](Name role) { return roles_.contains(std::string(role)); };
  if (HasBothFlags() || std::ranges::any_of(kFlagRoles, is_given)) return absl::OkStatus();
  for (const Field& field : spec_.fields()) {
    const auto is_known = [&](Name role) {
      return HasRole(field.name, role) || HasRoleUnderNext(field.name, role);
    };
    if (field.elements() == 1 && std::ranges::none_of(kFlagRoles, is_known) &&
        HasAnyOf(field.name,
                 {"done", "termin", "trunc", "timeout", "time_out", "timed_out", "episode_end"}) &&
        !HasAnyOf(field.name, {"prev", "last_", "not_", "non"})) {
      return FieldError(
          field.name,
          "may be an end flag; say in roles which fields are terminated, truncated and done");
    }
  }
  return absl::OkStatus();
}

absl::Status FieldRoles::CheckNoSuccessorIsMissed() const {
  const auto is_given = [](const Roles::value_type& role) {
    return role.first.starts_with("next_");
  };
  if (std::ranges::any_of(roles_, is_given) ||
      !FieldsWhere(spec_, [&](size_t i) { return IsSuccessor(i); }).empty()) {
    return absl::OkStatus();
  }
  for (const Field& field : spec_.fields()) {
    if (!LooksLikeTheObservation(spec_, field.name)) continue;
    for (const char* suffix : {"2", "_", "_2", "p", "'", "_new"}) {
      const std::optional<size_t> other = spec_.Find(field.name + suffix);
      if (!other || spec_[*other].TypeString() != field.TypeString()) continue;
      return FieldError(spec_[*other].name, "may be the next ", Quote(field.name),
                        "; give it, or none, the role next_", field.name, " in roles");
    }
  }
  return absl::OkStatus();
}

std::optional<std::vector<size_t>> FieldRoles::Given(const char* role) const {
  const auto given = roles_.find(role);
  if (given == roles_.end()) return std::nullopt;
  return FieldsWhere(spec_, [&](size_t i) { return spec_[i].name == given->second; });
}

bool FieldRoles::IsGiven(size_t field) const {
  return std::ranges::count(roles_, spec_[field].name, &Roles::value_type::second) > 0;
}

absl::StatusOr<std::vector<size_t>> FieldRoles::Rewards(const std::string& window) const {
  std::vector<size_t> found =
      FieldsWhere(spec_, [&](size_t i) { return IsRewardName(spec_[i].name, roles_); });
  if (const auto own = spec_.Find("reward"); own && std::ranges::count(found, *own) > 0) {
    const std::optional<size_t> copy = spec_.Find("next.reward");
    const bool has_copy =
        copy && found.size() > 1 && spec_[*copy].TypeString() == spec_[*own].TypeString();
    found = has_copy ? std::vector{*own, *copy} : std::vector{*own};
  } else if (found.size() > 1) {
    return FieldError(spec_[found[0]].name, "may be the reward, and so may ",
                      Quote(spec_[found[1]].name), "; say which in roles");
  }
  if (found.empty()) {
    return FieldError("reward", "is missing; ", window,
                      " needs it. If it has another name, give that in roles");
  }
  const Field& reward = spec_[found[0]];
  if (reward.dtype == DType::kFloat32 || reward.dtype == DType::kFloat64) return found;
  return FieldError(reward.name, "got ", reward.TypeString(), "; ", window,
                    window == "NStep" ? " sums" : " needs", " float32 or float64");
}

absl::StatusOr<std::vector<size_t>> FieldRoles::Flags(const char* role) const {
  const auto named = [&](auto has_role) {
    return FieldsWhere(spec_, [&](size_t i) {
      // A field of several values under a lesser name is something else, such as a flag per agent.
      return has_role(spec_[i].name, role) && !IsGiven(i) &&
             (spec_[i].elements() == 1 || (spec_[i].name == role && Name(role) != "done"));
    });
  };
  // Beside a flag under "next", the plain flag belongs to the step before.
  std::vector<size_t> found = named(HasRoleUnderNext);
  if (found.empty()) found = named(HasRole);
  if (HasBothFlags()) {
    std::erase_if(found,
                  [&](size_t i) { return spec_[i].name != role && !HasNextPrefix(spec_[i].name); });
  }
  found = Given(role).value_or(found);
  for (const size_t flag : found) {
    if (spec_[flag].elements() == 1) continue;
    return FieldError(spec_[flag].name, "got ", spec_[flag].TypeString(),
                      ", expected one value a row");
  }
  return found;
}

absl::StatusOr<FieldRoles::EndFlags> FieldRoles::Ends() const {
  EndFlags flags;
  ASSIGN_OR_RETURN(flags.terminated, Flags("terminated"));
  ASSIGN_OR_RETURN(flags.truncated, Flags("truncated"));
  ASSIGN_OR_RETURN(flags.done, Flags("done"));
  return flags;
}

bool FieldRoles::IsSuccessor(size_t field) const {
  const Name name = WithoutLength(spec_[field].name);
  for (const auto& [role, given] : roles_) {
    if (!role.starts_with("next_")) continue;
    if (IsUnder(name, given.empty() ? role : given)) return !given.empty();
  }
  if (HasNextPrefix(name) || name.starts_with("real_next_") || HasAnyOf(name, {".next_", ".next."}))
    return true;
  // These mark a successor only beside the field that it follows.
  const Name root = name.substr(0, name.find('.'));
  const auto follows = [&](Name prefix, Name suffix) {
    return root.size() > prefix.size() + suffix.size() && root.starts_with(prefix) &&
           root.ends_with(suffix) &&
           Has(root.substr(prefix.size(), root.size() - prefix.size() - suffix.size()));
  };
  return root == "obs_next" || follows("", "_next") || follows("", "_tp1") ||
         follows("", "_prime") || follows("new_", "") || follows("next", "") ||
         (root.ends_with("_tp1") && Has(root.substr(0, root.size() - 2)));
}

bool FieldRoles::IsOutcome(size_t field) const {
  const std::string& name = spec_[field].name;
  const auto is_flag = [&](Name role) {
    const auto given = roles_.find(std::string(role));
    if (given != roles_.end()) return given->second == name;
    return HasRole(name, role) && (!HasBothFlags() || name == role || role == "done");
  };
  return IsSuccessor(field) || std::ranges::any_of(kFlagRoles, is_flag) || name == "not_done" ||
         name == "not_dones";
}

absl::StatusOr<FieldRoles::Goals> FieldRoles::FindGoals() const {
  const auto find = [&](const char* role, Name suffix, bool is_successor) {
    return Given(role).value_or(FieldsWhere(spec_, [&](size_t i) {
      return spec_[i].name.ends_with(suffix) && IsSuccessor(i) == is_successor;
    }));
  };
  std::vector<size_t> desired = find("desired_goal", "desired_goal", false);
  const std::vector<size_t> achieved = find("next_achieved_goal", "achieved_goal", true);
  if (desired.size() != 1 || achieved.size() != 1) {
    return FieldError(desired.size() != 1 ? "desired_goal" : "next_achieved_goal",
                      "Hindsight needs exactly one such field; give its name in roles");
  }
  for (const size_t copy : find("next_desired_goal", "desired_goal", true)) desired.push_back(copy);
  const std::string name = spec_[desired[0]].name;
  for (const std::string& copy : {"next_" + name, "next." + name, name + "_next"}) {
    const std::optional<size_t> found = spec_.Find(copy);
    if (found && std::ranges::count(desired, *found) == 0) desired.push_back(*found);
  }
  for (const size_t goal : desired) {
    if (spec_[goal].ragged) return FieldError(spec_[goal].name, "a goal cannot vary in length");
    if (spec_[goal].TypeString() == spec_[achieved[0]].TypeString()) continue;
    return FieldError(spec_[goal].name, "got ", spec_[goal].TypeString(), ", but ",
                      Quote(spec_[achieved[0]].name), " is ", spec_[achieved[0]].TypeString());
  }
  return Goals{std::move(desired), achieved[0]};
}

}  // namespace rollpack
