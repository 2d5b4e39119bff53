#include "service/recording/recorder.h"

#include <cstring>
#include <utility>

#include "rollpack/schema/status.h"
#include "rollpack/service/recorded_spec.h"
#include "service/serve/complete_fields.h"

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

absl::StatusOr<Recorder> Recorder::Create(const EnvSpec& env, const Spec& extras,
                                          ReplayBuffer& buffer) {
  const ReplayOptions options = buffer.options();
  if (const auto* window = std::get_if<NStep>(&options.window);
      window != nullptr && window->n > 1 && env.observation.Find(fields::kPlayer)) {
    return Invalid("an NStep window would add up the rewards of both players; use a Sequence");
  }
  ASSIGN_OR_RETURN(const Spec standard_fields, RecordedSpec(env));
  std::vector<Field> list = standard_fields.fields();
  for (const Field& extra : extras.fields()) {
    if (standard_fields.Find(extra.name)) {
      return FieldError(extra.name, "is recorded already, so the policy's own needs another name");
    }
    list.push_back(extra);
  }
  ASSIGN_OR_RETURN(const Spec all, Spec::Create(std::move(list)));
  RETURN_IF_ERROR(CompleteFields(buffer, all));
  Recorder recorder;
  recorder.env_ = env;
  recorder.buffer_spec_ = buffer.options().spec;
  for (const Field& field : recorder.buffer_spec_.fields()) {
    const std::optional<size_t> found = all.Find(field.name);
    if (!found) return FieldError(field.name, "is not one that can be recorded");
    if (all[*found].TypeString() != field.TypeString()) {
      return FieldError(field.name, "got ", field.TypeString(), ", expected ",
                        all[*found].TypeString());
    }
    recorder.field_indices_.push_back(*found);
  }
  return recorder;
}

Rows Recorder::ToRows(const CompletedSteps& steps, const PolicyAnswer& answer,
                      std::span<const uint8_t> new_observations) {
  const Spec& observation = env_.observation;
  const uint8_t* const next_observations = NextObservations(steps, new_observations);
  recordable_columns_.clear();
  for (size_t i = 0; i < observation.size(); ++i) {
    recordable_columns_.push_back(
        {steps.observations.data() + observation.offset(i), observation.row_bytes()});
    recordable_columns_.push_back(
        {next_observations + observation.offset(i), observation.row_bytes()});
  }
  recordable_columns_.insert(
      recordable_columns_.end(),
      {env_.is_continuous() ? ColumnOf(answer.values, env_.actions) : ColumnOf(answer.actions),
       ColumnOf(answer.log_probs), ColumnOf(steps.rewards), ColumnOf(steps.terminated),
       ColumnOf(steps.truncated),
       answer.row_versions.empty() ? Column{&answer.policy_version, 0}
                                   : ColumnOf(answer.row_versions)});
  const Spec& extras = *answer.extra_fields;
  for (size_t i = 0; i < extras.size(); ++i) {
    recordable_columns_.push_back({answer.extras.data() + extras.offset(i), extras.row_bytes()});
  }
  columns_.clear();
  for (const size_t field : field_indices_) columns_.push_back(recordable_columns_[field]);
  return steps.count < steps.envs() ? WithoutIdle(steps)
                                    : Rows{steps.count, columns_, steps.streams};
}

// Where an episode ended, the new observation is already the next episode's first. The step's
// `next_obs` is then the episode's final observation instead.
const uint8_t* Recorder::NextObservations(const CompletedSteps& steps,
                                          std::span<const uint8_t> new_observations) {
  if (steps.final_observations.empty()) return new_observations.data();
  const int64_t row_bytes = env_.observation.row_bytes();
  next_observations_.assign(new_observations.begin(), new_observations.end());
  const uint8_t* final_observation = steps.final_observations.data();
  for (int64_t env = 0; env < steps.envs(); ++env) {
    if (!steps.Ended(env)) continue;
    std::memcpy(&next_observations_[env * row_bytes], final_observation, row_bytes);
    final_observation += row_bytes;
  }
  return next_observations_.data();
}

Rows Recorder::WithoutIdle(const CompletedSteps& steps) {
  active_rows_.resize(steps.count * buffer_spec_.row_bytes());
  active_streams_.clear();
  for (int64_t env = 0; env < steps.envs(); ++env) {
    if (!steps.IsIdle(env)) active_streams_.push_back(steps.streams[env]);
  }
  for (size_t i = 0; i < buffer_spec_.size(); ++i) {
    const int64_t bytes = buffer_spec_[i].bytes();
    uint8_t* const first = &active_rows_[buffer_spec_.offset(i)];
    for (int64_t env = 0, row = 0; env < steps.envs(); ++env) {
      if (!steps.IsIdle(env))
        std::memcpy(first + row++ * buffer_spec_.row_bytes(), columns_[i][env], bytes);
    }
    columns_[i] = {first, buffer_spec_.row_bytes()};
  }
  return {steps.count, columns_, active_streams_};
}

}  // namespace rollpack
