#include "service/recorder.h"

#include <cstring>
#include <utility>

#include "schema/status.h"
#include "service/complete_fields.h"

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
  ASSIGN_OR_RETURN(const Spec usual, RecordedSpec(env));
  std::vector<Field> list = usual.fields();
  for (const Field& extra : extras.fields()) {
    if (usual.Find(extra.name)) {
      return FieldError(extra.name, "is recorded already, so the policy's own needs another name");
    }
    list.push_back(extra);
  }
  ASSIGN_OR_RETURN(const Spec all, Spec::Create(std::move(list)));
  RETURN_IF_ERROR(CompleteFields(buffer, all));
  Recorder recorder;
  recorder.env_ = env;
  recorder.row_ = buffer.options().spec;
  for (const Field& field : recorder.row_.fields()) {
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
  for (size_t i = 0; i < group.extra_fields->size(); ++i) {
    all_.push_back(
        {group.extras.data() + group.extra_fields->offset(i), group.extra_fields->row_bytes()});
  }
  columns_.clear();
  for (const size_t field : wanted_) columns_.push_back(all_[field]);
  return group.steps < group.envs() ? WithoutIdle(group)
                                    : Rows{group.steps, columns_, group.buffer_streams};
}

Rows Recorder::WithoutIdle(const Group& group) {
  busy_rows_.resize(group.steps * row_.row_bytes());
  busy_streams_.clear();
  for (int64_t env = 0; env < group.envs(); ++env) {
    if (!group.IsIdle(env)) busy_streams_.push_back(group.buffer_streams[env]);
  }
  for (size_t i = 0; i < row_.size(); ++i) {
    const int64_t bytes = row_[i].bytes();
    uint8_t* const first = &busy_rows_[row_.offset(i)];
    for (int64_t env = 0, row = 0; env < group.envs(); ++env) {
      if (!group.IsIdle(env))
        std::memcpy(first + row++ * row_.row_bytes(), columns_[i][env], bytes);
    }
    columns_[i] = {first, row_.row_bytes()};
  }
  return {group.steps, columns_, busy_streams_};
}

}  // namespace rollpack
