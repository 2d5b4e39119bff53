// What the server keeps for one group of an actor's environments.
#ifndef ROLLPACK_SERVICE_GROUP_H_
#define ROLLPACK_SERVICE_GROUP_H_

#include <chrono>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include <absl/status/status.h>

#include "schema/episode_sums.h"

namespace rollpack {

// A group has one Act in flight, so it belongs to one thread at a time: to the inference thread
// from its submission until its answer is collected, and otherwise to the socket's owner.
struct Group {
  // Always the socket owner's.
  std::string peer;
  uint32_t index = 0;
  uint64_t next_sequence = 0;
  bool has_credit = true;
  bool closed = false;
  bool is_query = false;  // It then has as many rows as its latest Act, whose streams are -1.
  // For each environment: its number for the policy, and in the buffer.
  std::vector<int64_t> streams;
  std::vector<int64_t> buffer_streams;
  EpisodeSums episodes;
  std::chrono::steady_clock::time_point submitted;

  // From the latest Act. Observations are packed rows.
  std::vector<uint8_t> observations;
  std::vector<uint8_t> previous_observations;
  std::vector<uint8_t> final_observations;
  std::vector<float> rewards;
  std::vector<uint8_t> terminated;
  std::vector<uint8_t> truncated;
  std::vector<uint8_t> idle;  // May be empty.
  int64_t steps = 0;          // That it completed: none if it was the first.

  // From the latest answer.
  absl::Status answered;
  int64_t policy_version = 0;
  std::vector<int64_t> actions;
  std::vector<float> values;  // Continuous actions.
  std::vector<float> log_probs;
  std::vector<float> action_probs;
  std::vector<float> sample_probs;
  std::shared_ptr<const Spec> extra_fields;
  std::vector<uint8_t> extras;  // Packed rows.

  int64_t envs() const { return std::ssize(streams); }
  bool Ended(int64_t env) const { return terminated[env] != 0 || truncated[env] != 0; }
  bool IsIdle(int64_t env) const { return !idle.empty() && idle[env] != 0; }
  // Whether the observation is an episode's first.
  bool IsFirst(int64_t env) const { return rewards.empty() || Ended(env) || IsIdle(env); }
};

}  // namespace rollpack

#endif  // ROLLPACK_SERVICE_GROUP_H_
