#include "service/recorder.h"

#include <cstring>
#include <utility>

namespace rollpack {
namespace {

bool HasSuccessor(const Field& field) { return field.name != fields::kActionMask; }

template <typename T>
Column ColumnOf(const std::vector<T>& values) {
  return {values.data(), sizeof(T)};
}

}  // namespace

absl::StatusOr<Spec> RecordedSpec(const EnvSpec& env) {
  std::vector<Field> row;
  for (const Field& field : env.observation.fields()) {
    row.push_back(field);
    if (HasSuccessor(field)) {
      row.push_back(field);
      row.back().name.insert(0, fields::kNextPrefix);
    }
  }
  row.insert(row.end(), {{.name = fields::kAction, .dtype = DType::kInt64},
                         {.name = fields::kLogProb},
                         {.name = fields::kReward},
                         {.name = fields::kTerminated, .dtype = DType::kBool},
                         {.name = fields::kTruncated, .dtype = DType::kBool},
                         {.name = fields::kPolicyVersion, .dtype = DType::kInt64}});
  return Spec::Create(std::move(row));
}

Recorder::Recorder(Spec observation) : observation_(std::move(observation)) {}

Rows Recorder::Steps(const Group& group) {
  const int64_t row_bytes = observation_.row_bytes();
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
  columns_.clear();
  for (size_t i = 0; i < observation_.size(); ++i) {
    const int64_t offset = observation_.offset(i);
    columns_.push_back({group.previous_observations.data() + offset, row_bytes});
    if (HasSuccessor(observation_[i])) columns_.push_back({successors + offset, row_bytes});
  }
  columns_.insert(columns_.end(), {ColumnOf(group.actions), ColumnOf(group.log_probs),
                                   ColumnOf(group.rewards), ColumnOf(group.terminated),
                                   ColumnOf(group.truncated), Column{&group.policy_version, 0}});
  return {group.steps(), columns_, group.streams};
}

}  // namespace rollpack
