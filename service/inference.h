// The thread that batches requests for the policy.
#ifndef ROLLPACK_SERVICE_INFERENCE_H_
#define ROLLPACK_SERVICE_INFERENCE_H_

#include <condition_variable>
#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include <absl/status/status.h>

#include "rollpack/env_spec.h"
#include "service/answers.h"
#include "service/group.h"
#include "service/policy.h"

namespace rollpack {

// A batch is whatever arrived while the last one ran, so no actor ever waits for another.
class Inference {
 public:
  // `on_answers` is called from the inference thread when Collect has something new.
  Inference(EnvSpec spec, Policy& policy, uint64_t seed, std::function<void()> on_answers);
  ~Inference();

  void Submit(std::shared_ptr<Group> group);
  // Replaces `groups` with those answered since the last call. Fails if the policy has failed.
  absl::Status Collect(std::vector<std::shared_ptr<Group>>& groups);
  int64_t waiting_rows();

 private:
  void Run();
  absl::Status Answer(const std::vector<std::shared_ptr<Group>>& batch, int64_t rows);
  absl::Status FillRequest(const std::vector<std::shared_ptr<Group>>& batch, int64_t rows);

  const EnvSpec spec_;
  Policy& policy_;
  const std::function<void()> on_answers_;
  Answers answers_;

  std::mutex mutex_;  // Guards all below but the thread.
  std::condition_variable submitted_;
  std::deque<std::shared_ptr<Group>> waiting_;
  std::vector<std::shared_ptr<Group>> answered_;
  absl::Status failure_;
  bool stopping_ = false;
  std::jthread thread_;
};

}  // namespace rollpack

#endif  // ROLLPACK_SERVICE_INFERENCE_H_
