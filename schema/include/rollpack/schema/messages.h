// The messages of wire.fbs as plain values. That file says what each member means.
#ifndef ROLLPACK_SCHEMA_MESSAGES_H_
#define ROLLPACK_SCHEMA_MESSAGES_H_

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "rollpack/env_spec.h"
#include "rollpack/schema/sampling_mass.h"

namespace rollpack {

inline constexpr uint16_t kProtocolVersion = 1;
inline constexpr int64_t kMaxMessageBytes = int64_t{256} << 20;
inline constexpr int64_t kMaxMessageRows = int64_t{1} << 23;
inline constexpr int64_t kMaxActorEnvs = int64_t{1} << 16;
inline constexpr int64_t kMaxInfoNames = 64;
// A server holds back an Ack that may wait only until it covers this many writes.
inline constexpr int64_t kMaxWritesInAnAck = 8;
// Limits on a client's requests that the server has not answered yet. A write is an Insert or an
// Update. A single write may exceed kMaxBytesInFlight if no other write is in flight.
inline constexpr int64_t kMaxWritesInFlight = 32;
// A durable server allows more, as each write waits for the disk.
inline constexpr int64_t kMaxDurableWritesInFlight = 512;
inline constexpr int64_t kMaxBytesInFlight = int64_t{32} << 20;
inline constexpr int64_t kMaxSamplesInFlight = 16;

// The sizes of the groups into which a server splits an actor's environments. While one group waits
// for its actions, the actor steps the other.
inline constexpr int64_t kGroupsPerActor = 2;
inline std::vector<uint32_t> GroupSizes(int64_t envs) {
  std::vector<uint32_t> sizes;
  for (int64_t groups = kGroupsPerActor; envs > 0; envs -= sizes.back(), --groups)
    sizes.push_back((envs + groups - 1) / groups);
  return sizes;
}

struct Hello {
  uint64_t evaluation = 0;
  bool queries_only = false;
  bool follows_redirects = false;
  uint8_t ticket = 0;
};

struct Welcome {
  std::string env;
  uint64_t seed = 0;
  uint32_t envs = 0;
  uint32_t timeout_ms = 0;
  bool flat = false;
  std::optional<EnvSpec> spec = std::nullopt;
  std::string redirect = {};
  uint8_t ticket = 0;
};

struct Declare {
  EnvSpec spec;
};

struct Accept {
  std::vector<uint32_t> group_sizes;
  std::string local_socket = {};
  uint64_t local_token = 0;
};

// The spans in this message and those below are views. A message does not own those arrays.
struct Act {
  uint32_t group = 0;
  uint64_t sequence = 0;
  std::span<const uint8_t> observations = {};
  std::span<const float> rewards = {};
  std::span<const uint8_t> terminated = {};
  std::span<const uint8_t> truncated = {};
  std::span<const uint8_t> final_observations = {};
  bool query = false;
  std::span<const uint8_t> idle = {};
  std::span<const float> scores = {};
  std::span<const uint8_t> game_goes_on = {};
  std::span<const uint8_t> waiting = {};
  std::span<const uint8_t> first = {};
  std::string_view info_names = {};
  std::span<const uint32_t> info_rows = {};
  std::span<const float> info_values = {};

  bool Ended(int64_t env) const { return terminated[env] != 0 || truncated[env] != 0; }
  bool IsIdle(int64_t env) const { return !idle.empty() && idle[env] != 0; }
};

struct Actions {
  uint32_t group = 0;
  uint64_t sequence = 0;
  int64_t policy_version = 0;
  std::span<const int64_t> actions = {};
  std::span<const float> action_probs = {};
  std::span<const float> sample_probs = {};
  std::span<const float> values = {};
  bool query = false;
  Spec extra_fields = {};
  std::span<const uint8_t> extras = {};
};

struct Ping {};

struct Goodbye {
  bool may_return = false;
};

struct Refusal {
  enum class Reason : uint8_t { kBadMessage, kIncompatible, kNoSession, kFailed };
  Reason reason = Reason::kBadMessage;
  std::string text;
};

struct Evaluate {
  uint64_t number = 0;
  uint32_t episodes = 0;
  uint64_t max_steps = 0;
  bool apart = false;
};

struct Report {
  static constexpr const char* kLocalBestResponse = "lbr";  // One value of `opponent`.

  std::vector<double> returns = {};
  std::vector<int64_t> lengths = {};
  std::optional<double> exploitability = std::nullopt;
  uint32_t cut = 0;
  std::map<std::string, double> info = {};
  std::string opponent = {};
  bool in_big_blinds = false;
};

struct Join {
  uint64_t client = 0;
  bool again = false;
};

struct Description {
  uint32_t timeout_ms = 0;
  Spec fields = {};
  bool complete = false;
  bool sums_reward = false;
  std::map<std::string, int64_t> stats = {};
  bool is_queue = false;
  bool holds_batches = false;
  bool rewrites = false;
  std::string reward_field = {};
  std::string sampling = {};
  bool follows_streams = false;
  uint16_t max_writes = kMaxWritesInFlight;
};

struct Insert {
  uint64_t sequence = 0;
  Spec fields = {};
  int64_t rows = 0;
  std::span<const int64_t> streams = {};
  std::span<const double> priorities = {};
  bool ack_may_wait = false;
  std::span<const int64_t> ids = {};
};

struct Update {
  uint64_t sequence = 0;
  std::span<const int64_t> ids = {};
  std::span<const double> priorities = {};
};

// After decoding, a fault's code is kInvalidArgument, kDeadlineExceeded, kOutOfRange or kInternal.
struct Ack {
  uint64_t sequence = 0;
  uint64_t refused = 0;
  absl::Status fault = {};
};

struct Sample {
  uint64_t number = 0;
  int64_t size = 0;
  std::optional<double> beta = std::nullopt;
  std::optional<double> timeout_seconds = std::nullopt;
  bool hold = false;
  int64_t part_of = 0;
};

struct Sampled {
  uint64_t number = 0;
  Spec fields = {};
  int64_t rows = 0;
  absl::Status fault = {};
  std::optional<SamplingMass> mass = std::nullopt;
};

struct Settle {
  uint64_t number = 0;
  bool taken = false;
};

using Message =
    std::variant<Hello, Welcome, Declare, Accept, Act, Actions, Ping, Goodbye, Refusal, Evaluate,
                 Report, Join, Description, Insert, Update, Ack, Sample, Sampled, Settle>;

}  // namespace rollpack

#endif  // ROLLPACK_SCHEMA_MESSAGES_H_
