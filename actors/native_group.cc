#include "actors/native_group.h"

#include "schema/status.h"

namespace rollpack {
namespace {

// Each environment writes its observation straight into its packed row. One whose episode ends is
// reset in the same step, after its final observation has been kept.
class NativeGroup final : public EnvGroup {
 public:
  NativeGroup(int64_t size, int64_t row_bytes, const EnvironmentFactory& factory, uint64_t seed)
      : random_(seed), row_bytes_(row_bytes), observations_(size * row_bytes) {
    for (int64_t env = 0; env < size; ++env) {
      envs_.emplace_back(factory())->Reset(random_);
      envs_[env]->Observe(Row(env));
    }
  }

  int64_t size() const override { return std::ssize(envs_); }

  Act act() const override {
    return {0, 0, observations_, rewards_, terminated_, truncated_, final_observations_};
  }

 private:
  std::span<uint8_t> Row(int64_t env) {
    return std::span(observations_).subspan(env * row_bytes_, row_bytes_);
  }

  absl::Status Apply(std::span<const int64_t> choices, std::span<const float> values) override {
    rewards_.resize(size());
    terminated_.resize(size());
    truncated_.resize(size());
    final_observations_.clear();
    const int64_t width = std::ssize(values) / size();
    for (int64_t i = 0; i < size(); ++i) {
      Environment& env = *envs_[i];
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
  std::vector<std::unique_ptr<Environment>> envs_;
  int64_t row_bytes_;
  std::vector<uint8_t> observations_;
  std::vector<uint8_t> final_observations_;
  std::vector<float> rewards_;
  std::vector<uint8_t> terminated_;
  std::vector<uint8_t> truncated_;
};

}  // namespace

EnvSource NativeSource(const EnvironmentFactory& factory) {
  const EnvSpec spec = factory()->spec();
  const auto make = [factory, row_bytes = spec.observation.row_bytes()](int64_t size,
                                                                        uint64_t seed) {
    return std::make_unique<NativeGroup>(size, row_bytes, factory, seed);
  };
  return {spec, make, factory};
}

}  // namespace rollpack
