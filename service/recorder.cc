#include "service/recorder.h"

#include <cstring>
#include <utility>

#include "schema/status.h"

namespace rollpack {
namespace {

template <typename T>
Column ColumnOf(const std::vector<T>& values, int64_t width = 1) {
  return {values.data(), width * static_cast<int64_t>(sizeof(T))};
}

}  // namespace

absl::StatusOr<Spec> RecordedSpec(const EnvSpec& env) {
  std::vector<Field> row;
  for (const Field& field : env.observation.fields()) {
    row.insert(row.end(), 2, field);
    row.back().name.insert(0, fields::kNextPrefix);
  }
  row.insert(row.end(), {env.is_continuous() ? Field{fields::kAction, {env.actions}}
                                             : Field{fields::kAction, {}, DType::kInt64},
                         {.name = fields::kLogProb},
                         {.name = fields::kReward},
                         {.name = fields::kTerminated, .dtype = DType::kBool},
                         {.name = fields::kTruncated, .dtype = DType::kBool},
                         {.name = fields::kPolicyVersion, .dtype = DType::kInt64}});
  return Spec::Create(std::move(row));
}

absl::StatusOr<Spec> RecordedSpec(const EnvSpec& env, const std::set<std::string>& names) {
  ASSIGN_OR_RETURN(const Spec all, RecordedSpec(env));
  std::vector<Field> row = all.fields();
  std::erase_if(row, [&](const Field& field) { return !names.contains(field.name); });
  return Spec::Create(std::move(row));
}

absl::StatusOr<Recorder> Recorder::Create(const EnvSpec& env, const Spec& wanted) {
  ASSIGN_OR_RETURN(const Spec all, RecordedSpec(env));
  Recorder recorder;
  recorder.env_ = env;
  for (const Field& field : wanted.fields()) {
    const std::optional<size_t> found = all.Find(field.name);
    if (!found) return FieldError(field.name, "is not one that can be recorded");
    if (all[*found].TypeString() != field.TypeString()) {
      return FieldError(field.name, "got ", field.TypeString(), ", expected ",
                        all[*found].TypeString());
    }
    recorder.wanted_.push_back(*found);
  }
  return recorder;
}

Rows Recorder::Steps(const Group& group) {
  const Spec& observation = env_.observation;
  const int64_t row_bytes = observation.row_bytes();
  const uint8_t* successors = group.observations.data();
  if (!group.final_observations.empty()) {
    // Where an episode ended, `observations` already shows the next one.
    successors_ = group.observations;
    const uint8_t* last = group.final_observations.data();
    for (int64_t env = 0; env < group.envs(); ++env) {
      if (!group.Ended(env)) continue;
      std::memcpy(&successors_[env * row_bytes], last, row_bytes);
      last += row_bytes;
    }
    successors = successors_.data();
  }
  all_.clear();
  for (size_t i = 0; i < observation.size(); ++i) {
    all_.push_back({group.previous_observations.data() + observation.offset(i), row_bytes});
    all_.push_back({successors + observation.offset(i), row_bytes});
  }
  all_.insert(
      all_.end(),
      {env_.is_continuous() ? ColumnOf(group.values, env_.actions) : ColumnOf(group.actions),
       ColumnOf(group.log_probs), ColumnOf(group.rewards), ColumnOf(group.terminated),
       ColumnOf(group.truncated), Column{&group.policy_version, 0}});
  columns_.clear();
  for (const size_t field : wanted_) columns_.push_back(all_[field]);
  return {group.steps(), columns_, group.streams};
}

}  // namespace rollpack
