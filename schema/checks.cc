#include "rollpack/schema/checks.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <functional>
#include <numeric>
#include <span>
#include <tuple>
#include <utility>

#include "rollpack/schema/block_layout.h"
#include "rollpack/schema/info.h"
#include "rollpack/schema/patterns.h"
#include "rollpack/schema/status.h"

namespace rollpack {
namespace {

absl::Status ExpectSize(const char* array, size_t got, int64_t expected) {
  if (std::cmp_equal(got, expected)) return absl::OkStatus();
  return Invalid(array, ": got ", got, " elements, expected ", expected);
}

// A float is infinite or NaN when all its exponent bits are set.
template <typename Bits>
bool AllFinite(std::span<const uint8_t> bytes, Bits exponent) {
  unsigned found = 0;
  for (size_t at = 0; at < bytes.size(); at += sizeof(Bits)) {
    Bits bits = 0;
    std::memcpy(&bits, &bytes[at], sizeof(Bits));
    found |= static_cast<unsigned>((bits & exponent) == exponent);
  }
  return found == 0;
}

bool AllValid(std::span<const uint8_t> bytes, DType dtype) {
  switch (dtype) {
    case DType::kBool:
      return std::accumulate(bytes.begin(), bytes.end(), uint8_t{0}, std::bit_or<uint8_t>()) <= 1;
    case DType::kFloat16:
      return AllFinite<uint16_t>(bytes, 0x7c00);
    case DType::kBfloat16:
      return AllFinite<uint16_t>(bytes, 0x7f80);
    case DType::kFloat32:
      return AllFinite<uint32_t>(bytes, 0x7f800000);
    case DType::kFloat64:
      return AllFinite<uint64_t>(bytes, 0x7ff0000000000000);
    default:
      return true;
  }
}

// Whether each value is the type's 0 or 1.
bool AllBits(std::span<const uint8_t> bytes, DType dtype) {
  return WithPatterns(dtype, [&]<typename Word, Word kOne, Word kSign>() {
    unsigned found = 0;
    for (size_t at = 0; at < bytes.size(); at += sizeof(Word)) {
      Word value = 0;
      std::memcpy(&value, &bytes[at], sizeof(Word));
      found |= static_cast<unsigned>(value != kOne && (value | kSign) != kSign);
    }
    return found == 0;
  });
}

absl::Status BadValue(std::string_view field, DType dtype) {
  return FieldError(
      field, dtype == DType::kBool ? "holds a value other than 0 and 1" : "holds NaN or infinity");
}

// Whether a mask allows an action or, for a composite action, a choice for each discrete value.
bool AllowsAnAction(std::span<const uint8_t> mask, const EnvSpec& env) {
  const auto allows = [](std::span<const uint8_t> part) {
    return std::ranges::find(part, 1) != part.end();
  };
  for (const int64_t count : env.choices) {
    if (count > 0 && !allows(mask.first(count))) return false;
    mask = mask.subspan(count);
  }
  return env.is_composite() || allows(mask);
}

absl::Status CheckInfo(const Act& act, int64_t rows) {
  ASSIGN_OR_RETURN(const std::vector<std::string> names, SplitInfoNames(act.info_names));
  if (std::ranges::any_of(act.info_rows, [rows](uint32_t row) { return row >= rows; }))
    return Invalid("info_rows: holds a row outside the group");
  return ExpectSize("info_values", act.info_values.size(),
                    std::ssize(act.info_rows) * std::ssize(names));
}

absl::Status CheckRows(std::span<const uint8_t> rows, const EnvSpec& env, bool need_legal_action) {
  const Spec& spec = env.observation;
  const int64_t count = std::ssize(rows) / spec.row_bytes();
  for (size_t i = 0; i < spec.size(); ++i) {
    const Field& field = spec[i];
    const int64_t bytes = field.bytes();
    const bool is_binary = field.bits || field.name == fields::kPlayer;
    const bool must_allow_action = need_legal_action && field.name == fields::kActionMask;
    const bool all_at_once = spec.size() == 1 && !must_allow_action;
    for (int64_t row = 0; row < (all_at_once ? 1 : count); ++row) {
      const auto value =
          all_at_once ? rows : rows.subspan(row * spec.row_bytes() + spec.offset(i), bytes);
      if (is_binary && !AllBits(value, field.dtype)) return BadValue(field.name, DType::kBool);
      if (!is_binary && !AllValid(value, field.dtype)) return BadValue(field.name, field.dtype);
      if (must_allow_action && !AllowsAnAction(value, env)) {
        return FieldError(field.name, "environment ", row, " has no legal action");
      }
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status CheckGroupFits(const EnvSpec& spec, int64_t envs) {
  constexpr int64_t kFraming = 1024;
  const int64_t act = 2 * spec.observation.row_bytes() + 12;
  const int64_t reply = 2 * spec.actions * 4 + 8;
  const int64_t rows = envs * spec.agents;
  if (rows > kMaxActorEnvs) {
    return Invalid(envs, " environments of ", spec.agents, " agents are over an actor's limit of ",
                   kMaxActorEnvs, " rows; lower actors.envs");
  }
  const int64_t bytes = kFraming + rows * std::max(act, reply);
  if (bytes <= kMaxMessageBytes) return absl::OkStatus();
  return Invalid("a group of ", envs, " environments needs messages of ", bytes,
                 " bytes, over the limit of ", kMaxMessageBytes, "; lower actors.envs");
}

absl::Status CheckAct(const Act& act, const EnvSpec& spec, int64_t envs) {
  const int64_t row_bytes = spec.observation.row_bytes();
  const int64_t steps = act.sequence == 0 || act.query ? 0 : envs;
  if (act.query) envs = std::clamp<int64_t>(std::ssize(act.observations) / row_bytes, 1, envs);
  RETURN_IF_ERROR(ExpectSize("observations", act.observations.size(), envs * row_bytes));
  RETURN_IF_ERROR(ExpectSize("rewards", act.rewards.size(), steps));
  RETURN_IF_ERROR(ExpectSize("terminated", act.terminated.size(), steps));
  RETURN_IF_ERROR(ExpectSize("truncated", act.truncated.size(), steps));
  const auto bytes = [](std::span<const float> values) {
    return std::span(reinterpret_cast<const uint8_t*>(values.data()), values.size_bytes());
  };
  for (const auto& [name, values, dtype] :
       {std::tuple{fields::kReward, bytes(act.rewards), DType::kFloat32},
        {fields::kTerminated, act.terminated, DType::kBool},
        {fields::kTruncated, act.truncated, DType::kBool},
        {"idle", act.idle, DType::kBool},
        {"scores", bytes(act.scores), DType::kFloat32},
        {"game_goes_on", act.game_goes_on, DType::kBool}}) {
    if (values.empty()) continue;
    RETURN_IF_ERROR(ExpectSize(name, values.size() / SizeOf(dtype), steps));
    if (!AllValid(values, dtype)) return BadValue(name, dtype);
  }
  for (const auto& [name, flags] : {std::pair{"waiting", act.waiting}, {"first", act.first}}) {
    if (flags.empty()) continue;
    RETURN_IF_ERROR(ExpectSize(name, flags.size(), envs));
    if (!AllValid(flags, DType::kBool)) return BadValue(name, DType::kBool);
  }
  if (!act.info_rows.empty()) RETURN_IF_ERROR(CheckInfo(act, steps));
  int64_t ended = 0;
  for (int64_t i = 0; i < steps; ++i) {
    if (act.Ended(i) && act.IsIdle(i)) return Invalid("environment ", i, " is idle, and also ends");
    ended += act.Ended(i) ? 1 : 0;
  }
  RETURN_IF_ERROR(
      ExpectSize("final_observations", act.final_observations.size(), ended * row_bytes));
  RETURN_IF_ERROR(CheckRows(act.observations, spec, /*need_legal_action=*/true));
  return CheckRows(act.final_observations, spec, /*need_legal_action=*/false);
}

absl::Status CheckActions(const Actions& reply, const EnvSpec& spec, int64_t envs) {
  RETURN_IF_ERROR(ExpectSize("extras", reply.extras.size(), envs * reply.extra_fields.row_bytes()));
  if (spec.is_continuous()) {
    const auto is_finite = [](float value) { return std::isfinite(value); };
    if (!std::ranges::all_of(reply.values, is_finite))
      return BadValue(fields::kAction, DType::kFloat32);
    return ExpectSize("values", reply.values.size(), envs * spec.actions);
  }
  RETURN_IF_ERROR(ExpectSize("actions", reply.actions.size(), envs));
  for (const auto& [name, probs] :
       {std::pair{"action_probs", reply.action_probs}, {"sample_probs", reply.sample_probs}}) {
    if (!probs.empty()) RETURN_IF_ERROR(ExpectSize(name, probs.size(), envs * spec.actions));
  }
  for (const int64_t action : reply.actions) {
    if (action < 0 || action >= spec.actions) {
      return Invalid("action ", action, " is outside 0 to ", spec.actions - 1);
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<int64_t> BlockBytes(const Spec& fields, int64_t rows) {
  if (fields.size() == 0 || rows < 0) return Invalid("a block needs fields, and 0 rows or more");
  if (rows <= kMaxMessageBytes / fields.row_bytes()) {
    const int64_t bytes = BlockOffsets(fields, rows).back();
    if (bytes <= kMaxMessageBytes) return bytes;
  }
  return Invalid(rows, " rows of ", fields.row_bytes(), " bytes are over a message's limit of ",
                 kMaxMessageBytes, " bytes; take fewer at a time");
}

absl::Status CheckBlock(const Spec& fields, int64_t rows, size_t bytes) {
  ASSIGN_OR_RETURN(const int64_t expected, BlockBytes(fields, rows));
  return ExpectSize("the block", bytes, expected);
}

absl::Status CheckWriteRows(int64_t rows) {
  if (rows <= kMaxMessageRows) return absl::OkStatus();
  return Invalid(rows, " rows are over a message's limit of ", kMaxMessageRows,
                 "; send fewer at a time");
}

}  // namespace rollpack
