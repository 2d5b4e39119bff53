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
  // Views of [rows or more, actions], valid until the next Request.
  struct Probabilities {
    std::span<const float> action_probs;
    // What the server draws from. Empty if that is `action_probs`.
    std::span<const float> sample_probs;
    int64_t version = 0;
  };

  virtual ~Policy() = default;

  // At least the size of a group.
  virtual int64_t max_rows() const = 0;
  // A host block of `rows` rows or more, which the server fills. Its fields are those of the
  // observation that the policy reads.
  virtual const Block& Request(int64_t rows) = 0;
  virtual absl::StatusOr<Probabilities> Answer(int64_t rows) = 0;
};

}  // namespace rollpack

#endif  // ROLLPACK_SERVICE_POLICY_H_
