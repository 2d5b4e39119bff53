// Environments that step together and travel in one message.
#ifndef ROLLPACK_ACTORS_ENV_GROUP_H_
#define ROLLPACK_ACTORS_ENV_GROUP_H_

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include <absl/status/status.h>

#include "actors/action_reader.h"
#include "actors/registry.h"
#include "schema/messages.h"

namespace rollpack {

// Each environment writes its observation straight into its packed row. One whose episode ends is
// reset in the same step, after its final observation has been kept.
class EnvGroup {
 public:
  EnvGroup(uint32_t index, int64_t size, const EnvironmentFactory& factory, uint64_t seed);

  int64_t size() const { return std::ssize(envs_); }
  // What to send next. Valid until Step.
  Act act() const;
  // `reply` has been checked against the group.
  absl::Status Step(const Actions& reply);

 private:
  std::span<uint8_t> Row(int64_t env);

  uint32_t index_;
  uint64_t sequence_ = 0;
  Environment::Random random_;
  std::vector<std::unique_ptr<Environment>> envs_;
  ActionReader actions_;
  int64_t row_bytes_ = 0;
  std::vector<uint8_t> observations_;
  std::vector<uint8_t> final_observations_;
  std::vector<float> rewards_;
  std::vector<uint8_t> terminated_;
  std::vector<uint8_t> truncated_;
};

}  // namespace rollpack

#endif  // ROLLPACK_ACTORS_ENV_GROUP_H_
