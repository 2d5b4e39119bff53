// Splits an Act into the steps to record and the next request to the policy.
#ifndef ROLLPACK_SERVICE_RECORDING_COMPLETED_STEPS_H_
#define ROLLPACK_SERVICE_RECORDING_COMPLETED_STEPS_H_

#include <algorithm>
#include <cstdint>
#include <span>
#include <vector>

#include "rollpack/schema/messages.h"
#include "service/inference/inference_job.h"

namespace rollpack {

// The steps that one Act completed. The recorder builds rows from these steps, the policy's
// previous answer and the Act's new observations.
struct CompletedSteps {
  std::vector<int64_t> streams;  // Each environment's stream in the buffer.
  int64_t count = 0;             // 0 for a group's first Act. Idle environments make no step.

  std::vector<uint8_t> observations;        // The observations that were acted on, as packed rows.
  std::vector<uint8_t> final_observations;  // One row for each episode that ended.
  std::vector<float> rewards;
  std::vector<uint8_t> terminated;
  std::vector<uint8_t> truncated;
  std::vector<uint8_t> idle;  // May be empty.

  int64_t envs() const { return std::ssize(streams); }
  bool Ended(int64_t env) const { return terminated[env] != 0 || truncated[env] != 0; }
  bool IsIdle(int64_t env) const { return !idle.empty() && idle[env] != 0; }
};

// Copies a validated Act into `steps`, for recording, and into `request`, for inference. `request`
// must still hold the group's previous observations, which move to `steps`.
inline void ReadAct(const Act& act, CompletedSteps& steps, PolicyRequest& request) {
  steps.count = std::ssize(act.rewards) - std::ranges::count(act.idle, 1);
  steps.observations.swap(request.observations);
  steps.final_observations.assign(act.final_observations.begin(), act.final_observations.end());
  steps.rewards.assign(act.rewards.begin(), act.rewards.end());
  steps.terminated.assign(act.terminated.begin(), act.terminated.end());
  steps.truncated.assign(act.truncated.begin(), act.truncated.end());
  steps.idle.assign(act.idle.begin(), act.idle.end());

  request.observations.assign(act.observations.begin(), act.observations.end());
  request.waiting.assign(act.waiting.begin(), act.waiting.end());
  request.is_first.resize(steps.envs());
  for (int64_t env = 0; env < steps.envs(); ++env) {
    request.is_first[env] = steps.rewards.empty() || steps.Ended(env) || steps.IsIdle(env) ? 1 : 0;
  }
}

// Copies a query into `request`. A query completes no steps, and may have any number of rows. Only
// an evaluation has `streams`, of which its rows take the first.
inline void ReadQuery(const Act& act, int64_t rows, std::span<const int64_t> streams,
                      PolicyRequest& request) {
  request.observations.assign(act.observations.begin(), act.observations.end());
  request.waiting.assign(act.waiting.begin(), act.waiting.end());
  request.streams.assign(streams.begin(), streams.end());
  request.streams.resize(rows, -1);
  request.is_first.assign(act.first.begin(), act.first.end());
  request.is_first.resize(rows, 1);
}

}  // namespace rollpack

#endif  // ROLLPACK_SERVICE_RECORDING_COMPLETED_STEPS_H_
