// All that the server knows of a model.
#ifndef ROLLPACK_SERVICE_POLICY_H_
#define ROLLPACK_SERVICE_POLICY_H_

#include <cstdint>
#include <span>

#include <absl/status/statusor.h>

#include "rollpack/block.h"
#include "rollpack/env_spec.h"
#include "rollpack/rows.h"

namespace rollpack {

// Called from one thread: Request, then Answer for the same number of rows.
class Policy {
 public:
  // A request may have these fields beside those of the observation.
  static constexpr const char* kStream =
      "stream";  // int64: each row's environment, or -1 in a query.
  static constexpr const char* kFirst = "first";  // bool: no earlier row led to this one.
  static constexpr const char* kQuery = "query";  // bool

  // Views of [rows or more, actions], valid until the next Request.
  struct Reply {
    std::span<const float> action_probs = {};
    // What the server draws from. Empty if that is `action_probs`.
    std::span<const float> sample_probs = {};
    int64_t version = 0;
    // For continuous actions, in place of the probabilities: independent Gaussians.
    std::span<const float> mean = {};
    std::span<const float> log_std = {};
    // From a policy that draws for itself: its choices or values, and their log-probabilities.
    std::span<const int64_t> actions = {};
    std::span<const float> values = {};
    std::span<const float> log_probs = {};
    // Whatever else is to be recorded: a column for each field. Every reply has the same fields.
    const Spec* extra_fields = nullptr;
    std::span<const Column> extras = {};
  };

  virtual ~Policy() = default;

  // Comes before the first request.
  virtual absl::Status Prepare(const EnvSpec& /*spec*/) { return absl::OkStatus(); }
  // Whether an answer that cannot be used is its own fault, and stops the server. Otherwise the
  // observation is blamed, and its sender refused.
  virtual bool is_to_blame() const { return false; }

  // At least an actor's number of environments.
  virtual int64_t max_rows() const = 0;
  // A host block of `rows` rows or more, which the server fills. Its fields are those of the
  // observation that the policy reads.
  virtual const Block& Request(int64_t rows) = 0;
  virtual absl::StatusOr<Reply> Answer(int64_t rows) = 0;
};

}  // namespace rollpack

#endif  // ROLLPACK_SERVICE_POLICY_H_
