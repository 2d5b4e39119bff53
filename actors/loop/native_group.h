// Groups of environments that are written in C++.
#ifndef ROLLPACK_ACTORS_LOOP_NATIVE_GROUP_H_
#define ROLLPACK_ACTORS_LOOP_NATIVE_GROUP_H_

#include <memory>
#include <type_traits>
#include <vector>

#include "rollpack/actors/env_group.h"

namespace rollpack {

// Each environment writes its observation straight into its packed row. An environment whose
// episode ends is reset in the same step, after its final observation has been kept.
//
// `Env` is a pointer to any Environment, or one kind of environment itself.
template <typename Env>
class NativeGroup final : public EnvGroup {
 public:
  template <typename Make>
  NativeGroup(int64_t size, int64_t row_bytes, const Make& make, uint64_t seed)
      : random_(seed), row_bytes_(row_bytes), observations_(size * row_bytes) {
    for (int64_t env = 0; env < size; ++env) {
      EnvOf(envs_.emplace_back(make())).Reset(random_);
      EnvOf(envs_[env]).Observe(Row(env));
    }
  }

  int64_t size() const override { return std::ssize(envs_); }

  Act act() const override {
    return {0, 0, observations_, rewards_, terminated_, truncated_, final_observations_};
  }

 private:
  static auto& EnvOf(Env& env) {
    if constexpr (std::is_base_of_v<Environment, Env>) {
      return env;
    } else {
      return *env;
    }
  }

  std::span<uint8_t> Row(int64_t env) {
    return std::span(observations_).subspan(env * row_bytes_, row_bytes_);
  }

  [[gnu::flatten]] absl::Status Apply(std::span<const int64_t> choices,
                                      std::span<const float> values) override {
    rewards_.resize(size());
    terminated_.resize(size());
    truncated_.resize(size());
    final_observations_.clear();
    const int64_t width = std::ssize(values) / size();
    for (int64_t i = 0; i < size(); ++i) {
      auto& env = EnvOf(envs_[i]);
      const absl::StatusOr<Environment::Outcome> outcome =
          width > 0 ? env.Step(values.subspan(i * width, width), random_)
                    : env.Step(choices[i], random_);
      if (!outcome.ok()) return absl::InternalError(outcome.status().message());
      rewards_[i] = outcome->reward;
      terminated_[i] = outcome->terminated ? 1 : 0;
      truncated_[i] = outcome->truncated ? 1 : 0;
      if (outcome->terminated || outcome->truncated) {
        final_observations_.resize(final_observations_.size() + row_bytes_);
        env.Observe(std::span(final_observations_).last(row_bytes_));
        env.Reset(random_);
      }
      env.Observe(Row(i));
    }
    return absl::OkStatus();
  }

  Environment::Random random_;
  std::vector<Env> envs_;
  int64_t row_bytes_;
  std::vector<uint8_t> observations_;
  std::vector<uint8_t> final_observations_;
  std::vector<float> rewards_;
  std::vector<uint8_t> terminated_;
  std::vector<uint8_t> truncated_;
};

// An environment whose step is so short that calls and pointers would take most of its time. Its
// group is one array of states, which a single loop steps.
class ArrayEnvironment : public Environment {
 public:
  virtual std::unique_ptr<EnvGroup> MakeGroup(int64_t size, uint64_t seed) const = 0;

 protected:
  // Call this in the file that defines Env's methods, so that the loop inlines them.
  template <typename Env>
  static std::unique_ptr<EnvGroup> GroupOfCopies(const Env& env, int64_t size, uint64_t seed) {
    return std::make_unique<NativeGroup<Env>>(
        size, env.spec().observation.row_bytes(), [&] { return env; }, seed);
  }
};

EnvSource NativeSource(const EnvironmentFactory& factory);

}  // namespace rollpack

#endif  // ROLLPACK_ACTORS_LOOP_NATIVE_GROUP_H_
