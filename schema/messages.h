// The messages of wire.fbs as plain values. That file says what each member means.
#ifndef ROLLPACK_SCHEMA_MESSAGES_H_
#define ROLLPACK_SCHEMA_MESSAGES_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "rollpack/env_spec.h"

namespace rollpack {

inline constexpr uint16_t kProtocolVersion = 1;
inline constexpr int64_t kMaxMessageBytes = int64_t{256} << 20;
inline constexpr int64_t kMaxActorEnvs = int64_t{1} << 16;

struct Hello {
  uint64_t evaluation = 0;
};

struct Welcome {
  std::string env;
  uint64_t seed = 0;
  uint32_t envs = 0;
  uint32_t timeout_ms = 0;
};

struct Declare {
  EnvSpec spec;
};

struct Accept {
  std::vector<uint32_t> group_sizes;
};

// Act and Actions are views: they own none of their arrays.
struct Act {
  uint32_t group = 0;
  uint64_t sequence = 0;
  std::span<const uint8_t> observations = {};
  std::span<const float> rewards = {};
  std::span<const uint8_t> terminated = {};
  std::span<const uint8_t> truncated = {};
  std::span<const uint8_t> final_observations = {};
  bool query = false;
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
};

struct Ping {};

struct Goodbye {};

struct Refusal {
  enum class Reason : uint8_t { kBadMessage, kIncompatible, kNoSession, kFailed };
  Reason reason = Reason::kBadMessage;
  std::string text;
};

struct Evaluate {
  uint64_t number = 0;
  uint32_t episodes = 0;
};

struct Report {
  std::vector<double> returns = {};
  std::vector<int64_t> lengths = {};
  std::optional<double> exploitability = std::nullopt;
};

using Message = std::variant<Hello, Welcome, Declare, Accept, Act, Actions, Ping, Goodbye, Refusal,
                             Evaluate, Report>;

}  // namespace rollpack

#endif  // ROLLPACK_SCHEMA_MESSAGES_H_
