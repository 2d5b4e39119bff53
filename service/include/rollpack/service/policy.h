// The interface through which a server gets actions from a model.
#ifndef ROLLPACK_SERVICE_POLICY_H_
#define ROLLPACK_SERVICE_POLICY_H_

#include <cstdint>
#include <span>

#include <absl/status/statusor.h>

#include "rollpack/block.h"
#include "rollpack/env_spec.h"
#include "rollpack/rows.h"

namespace rollpack {

// One thread at a time calls a Policy: first Request, and then Answer with the same number of rows.
class Policy {
 public:
  // A request may have these fields beside those of the observation.
  // int64: the row's environment or agent. -1 in a client's query, and for an agent that waits.
  static constexpr const char* kStream = "stream";
  static constexpr const char* kFirst = "first";  // bool: the row has no previous step.
  static constexpr const char* kQuery = "query";  // bool

  // Views of [rows or more, actions], valid until the next Request.
  struct Reply {
    std::span<const float> action_probs = {};
    // The distribution from which the server samples. If empty, the server uses `action_probs`.
    std::span<const float> sample_probs = {};
    int64_t version = 0;
    // For continuous actions, in place of the probabilities: independent Gaussians.
    std::span<const float> mean = {};
    std::span<const float> log_std = {};
    // Set by a policy that samples its own actions: the discrete actions or the continuous values,
    // and their log-probabilities.
    std::span<const int64_t> actions = {};
    std::span<const float> values = {};
    std::span<const float> log_probs = {};
    // Extra outputs to record, with a column for each field. Every reply must have the same fields.
    const Spec* extra_fields = nullptr;
    std::span<const Column> extras = {};
  };

  virtual ~Policy() = default;

  // Called once, before the first request.
  virtual absl::Status Prepare(const EnvSpec& /*spec*/) { return absl::OkStatus(); }
  // Called once, after the last answer.
  virtual void Finish() {}
  // If true, an unusable answer is the policy's fault and stops the server. If false, the server
  // blames the observation, and refuses the peer that sent it.
  virtual bool fails_on_bad_answer() const { return false; }

  // Up to this many rows are answered on the server's socket thread, because that takes little more
  // time than handing them to the policy's own thread. With 0, only that thread calls the policy.
  virtual int64_t max_quick_rows() const { return 0; }

  // The most rows in one request. Must be at least the number of rows of one actor.
  virtual int64_t max_rows() const = 0;
  // Returns a host block of at least `rows` rows, which the server fills before it calls Answer.
  // The block's fields are the observation fields that the policy reads.
  virtual const Block& Request(int64_t rows) = 0;
  virtual absl::StatusOr<Reply> Answer(int64_t rows) = 0;
};

}  // namespace rollpack

#endif  // ROLLPACK_SERVICE_POLICY_H_
