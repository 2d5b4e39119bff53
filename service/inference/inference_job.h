// One request to a policy, and the policy's answer.
#ifndef ROLLPACK_SERVICE_INFERENCE_INFERENCE_JOB_H_
#define ROLLPACK_SERVICE_INFERENCE_INFERENCE_JOB_H_

#include <chrono>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include <absl/status/status.h>

#include "rollpack/spec.h"

namespace rollpack {

// The input of inference, with a row for each environment of a group.
struct PolicyRequest {
  std::vector<uint8_t> observations = {};  // Packed rows.
  std::vector<int64_t> streams = {};       // Each environment's number, or -1 in a query.
  std::vector<uint8_t> is_first = {};      // Whether the observation is its episode's first.
  std::vector<uint8_t> waiting = {};       // As in an Act. May be empty.
  bool is_query = false;

  int64_t rows() const { return std::ssize(streams); }
};

// The output of inference.
struct PolicyAnswer {
  absl::Status status;  // Why this answer cannot be used, if it cannot.
  int64_t policy_version = 0;
  std::vector<int64_t> row_versions;  // Empty unless the rows are from different answers.
  std::vector<int64_t> actions;
  std::vector<float> values;  // Continuous actions.
  std::vector<float> log_probs;
  std::vector<float> action_probs;
  std::vector<float> sample_probs;
  std::shared_ptr<const Spec> extra_fields;
  std::vector<uint8_t> extras;  // Packed rows of `extra_fields`.
};

// A group has one Act in flight, so it reuses one job. From Submit until Collect the inference
// thread reads `request` and writes `answer`. At all other times only the socket thread uses the
// job.
struct InferenceJob {
  // Where the answer goes.
  const std::string peer;
  const uint32_t group_index;
  const int64_t session_number = 0;  // Sessions are numbered in the order of their seeds.
  const size_t socket_thread = 0;

  PolicyRequest request = {};
  PolicyAnswer answer = {};
  std::chrono::steady_clock::time_point submitted = {};
};

}  // namespace rollpack

#endif  // ROLLPACK_SERVICE_INFERENCE_INFERENCE_JOB_H_
