// The messages of wire.fbs as plain values. That file says what each member means.
#ifndef ROLLPACK_SCHEMA_MESSAGES_H_
#define ROLLPACK_SCHEMA_MESSAGES_H_

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "rollpack/env_spec.h"

namespace rollpack {

inline constexpr uint16_t kProtocolVersion = 1;
inline constexpr int64_t kMaxMessageBytes = int64_t{256} << 20;
inline constexpr int64_t kMaxMessageRows = int64_t{1} << 23;
inline constexpr int64_t kMaxActorEnvs = int64_t{1} << 16;
// What a client of the buffer may have unanswered. One write of any size is always allowed.
inline constexpr int64_t kMaxWritesInFlight = 32;
inline constexpr int64_t kMaxBytesInFlight = int64_t{32} << 20;
inline constexpr int64_t kMaxSamplesInFlight = 16;

struct Hello {
  uint64_t evaluation = 0;
  bool queries_only = false;
};

struct Welcome {
  std::string env;
  uint64_t seed = 0;
  uint32_t envs = 0;
  uint32_t timeout_ms = 0;
  bool flat = false;
  std::optional<EnvSpec> spec = std::nullopt;
};

struct Declare {
  EnvSpec spec;
};

struct Accept {
  std::vector<uint32_t> group_sizes;
};

// Spans are views: a message owns none of those arrays.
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
};

struct Report {
  std::vector<double> returns = {};
  std::vector<int64_t> lengths = {};
  std::optional<double> exploitability = std::nullopt;
  uint32_t cut = 0;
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
};

struct Insert {
  uint64_t sequence = 0;
  Spec fields = {};
  int64_t rows = 0;
  std::span<const int64_t> streams = {};
  std::span<const double> priorities = {};
};

struct Update {
  uint64_t sequence = 0;
  std::span<const int64_t> ids = {};
  std::span<const double> priorities = {};
};

// A fault arrives as kInvalidArgument, kDeadlineExceeded, kOutOfRange or kInternal.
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
};

struct Sampled {
  uint64_t number = 0;
  Spec fields = {};
  int64_t rows = 0;
  absl::Status fault = {};
};

using Message =
    std::variant<Hello, Welcome, Declare, Accept, Act, Actions, Ping, Goodbye, Refusal, Evaluate,
                 Report, Join, Description, Insert, Update, Ack, Sample, Sampled>;

}  // namespace rollpack

#endif  // ROLLPACK_SCHEMA_MESSAGES_H_
