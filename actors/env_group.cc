#include "actors/env_group.h"

#include "schema/status.h"

namespace rollpack {

EnvGroup::EnvGroup(uint32_t index, int64_t size, const EnvironmentFactory& factory, uint64_t seed)
    : index_(index), random_(seed) {
  for (int64_t env = 0; env < size; ++env) envs_.push_back(factory());
  const EnvSpec spec = envs_.front()->spec();
  actions_ = ActionReader(spec);
  row_bytes_ = spec.observation.row_bytes();
  observations_.resize(size * row_bytes_);
  for (int64_t env = 0; env < size; ++env) {
    envs_[env]->Reset(random_);
    envs_[env]->Observe(Row(env));
  }
}

std::span<uint8_t> EnvGroup::Row(int64_t env) {
  return std::span(observations_).subspan(env * row_bytes_, row_bytes_);
}

Act EnvGroup::act() const {
  return {index_, sequence_, observations_, rewards_, terminated_, truncated_, final_observations_};
}

absl::Status EnvGroup::Step(const Actions& reply) {
  rewards_.resize(size());
  terminated_.resize(size());
  truncated_.resize(size());
  final_observations_.clear();
  for (int64_t i = 0; i < size(); ++i) {
    Environment& env = *envs_[i];
    ASSIGN_OR_RETURN(const Environment::Outcome outcome,
                     env.Step(actions_.Read(reply, i), random_));
    rewards_[i] = outcome.reward;
    terminated_[i] = outcome.terminated ? 1 : 0;
    truncated_[i] = outcome.truncated ? 1 : 0;
    if (outcome.terminated || outcome.truncated) {
      final_observations_.resize(final_observations_.size() + row_bytes_);
      env.Observe(std::span(final_observations_).last(row_bytes_));
      env.Reset(random_);
    }
    env.Observe(Row(i));
  }
  ++sequence_;
  return absl::OkStatus();
}

}  // namespace rollpack
