// What the server keeps for one group of an actor's environments.
#ifndef ROLLPACK_SERVICE_GROUP_H_
#define ROLLPACK_SERVICE_GROUP_H_

#include <cstdint>
#include <string>
#include <vector>

#include <absl/status/status.h>

namespace rollpack {

struct Episode {
  double total_reward = 0;  // In a game for two, the first player's.
  int64_t length = 0;
};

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
  std::vector<int64_t> streams;   // One for each environment.
  std::vector<Episode> episodes;  // Those under way.

  // From the latest Act. Observations are packed rows.
  std::vector<uint8_t> observations;
  std::vector<uint8_t> previous_observations;
  std::vector<uint8_t> final_observations;
  std::vector<float> rewards;
  std::vector<uint8_t> terminated;
  std::vector<uint8_t> truncated;

  // From the latest answer.
  absl::Status answered;
  int64_t policy_version = 0;
  std::vector<int64_t> actions;
  std::vector<float> values;  // Continuous actions.
  std::vector<float> log_probs;
  std::vector<float> action_probs;
  std::vector<float> sample_probs;

  int64_t envs() const { return std::ssize(streams); }
  // How many steps the latest Act completed: none if it was the first.
  int64_t steps() const { return std::ssize(rewards); }
  bool Ended(int64_t env) const { return terminated[env] != 0 || truncated[env] != 0; }
};

}  // namespace rollpack

#endif  // ROLLPACK_SERVICE_GROUP_H_
