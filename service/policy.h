// All that the server knows of a model.
#ifndef ROLLPACK_SERVICE_POLICY_H_
#define ROLLPACK_SERVICE_POLICY_H_

#include <cstdint>
#include <span>

#include <absl/status/statusor.h>

#include "rollpack/block.h"

namespace rollpack {

// Called from one thread: Request, then Answer for the same number of rows.
class Policy {
 public:
  // A request may have this field, an int64: the number of each row's environment, or -1 in a
  // query.
  static constexpr const char* kStream = "stream";

  // Views of [rows or more, actions], valid until the next Request.
  struct Reply {
    std::span<const float> action_probs = {};
    // What the server draws from. Empty if that is `action_probs`.
    std::span<const float> sample_probs = {};
    int64_t version = 0;
    // For continuous actions, in place of the probabilities: independent Gaussians.
    std::span<const float> mean = {};
    std::span<const float> log_std = {};
  };

  virtual ~Policy() = default;

  // At least an actor's number of environments.
  virtual int64_t max_rows() const = 0;
  // A host block of `rows` rows or more, which the server fills. Its fields are those of the
  // observation that the policy reads.
  virtual const Block& Request(int64_t rows) = 0;
  virtual absl::StatusOr<Reply> Answer(int64_t rows) = 0;
};

}  // namespace rollpack

#endif  // ROLLPACK_SERVICE_POLICY_H_
