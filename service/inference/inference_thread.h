// The thread that batches requests for the policy.
#ifndef ROLLPACK_SERVICE_INFERENCE_INFERENCE_THREAD_H_
#define ROLLPACK_SERVICE_INFERENCE_INFERENCE_THREAD_H_

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <thread>
#include <vector>

#include <absl/status/status.h>

#include "rollpack/env_spec.h"
#include "rollpack/service/policy.h"
#include "service/inference/action_sampler.h"
#include "service/inference/inference_job.h"

namespace rollpack {

// Each batch holds the requests that arrived while the previous batch ran. The thread never waits
// to fill a batch, so no actor waits for another. Several socket threads may share one.
class InferenceThread {
 public:
  // `on_answers` is called with each socket thread for which Collect has something new, unless that
  // thread has computed the answers itself.
  InferenceThread(EnvSpec spec, Policy& policy, uint64_t seed,
                  std::function<void(size_t)> on_answers);
  ~InferenceThread();

  // Queues jobs until the next Dispatch. A batch holds them all, if the policy has the room.
  void Submit(std::span<const std::shared_ptr<InferenceJob>> jobs);
  // Has the queued jobs answered: at once, if the policy is free and they are quick, and otherwise
  // by the thread.
  void Dispatch(size_t socket_thread);
  // Replaces `jobs` with the thread's that were answered since its last call. Fails if the policy
  // has failed.
  absl::Status Collect(size_t socket_thread, std::vector<std::shared_ptr<InferenceJob>>& jobs);
  int64_t waiting_rows();
  // Whether every submitted job has been answered.
  bool is_idle();
  // The CPU time that Dispatch has spent on answers. Any thread may call this.
  double quick_seconds() const { return quick_seconds_; }

 private:
  void Run();
  // Answers one batch of waiting jobs, during which `lock` is released. Returns its rows.
  // `caller` is the socket thread that calls, if one does.
  int64_t AnswerWaiting(std::unique_lock<std::mutex>& lock, std::optional<size_t> caller);
  absl::Status Answer(const std::vector<std::shared_ptr<InferenceJob>>& batch, int64_t rows);
  absl::Status FillRequest(const std::vector<std::shared_ptr<InferenceJob>>& batch, int64_t rows);

  const EnvSpec spec_;
  Policy& policy_;
  const std::function<void(size_t)> on_answers_;
  // Whichever thread has set `busy_` uses these three.
  ActionSampler action_sampler_;
  std::vector<std::shared_ptr<InferenceJob>> batch_;
  absl::Status prepared_;
  std::atomic<double> quick_seconds_ = 0;

  std::mutex mutex_;  // Guards every member below except `thread_`.
  std::condition_variable submitted_;
  std::deque<std::shared_ptr<InferenceJob>> waiting_;
  std::vector<std::shared_ptr<InferenceJob>> answered_;
  absl::Status failure_;
  int64_t waiting_rows_ = 0;
  bool busy_ = true;  // Whether a thread is calling the policy, which starts with Prepare.
  bool stopping_ = false;
  std::jthread thread_;
};

}  // namespace rollpack

#endif  // ROLLPACK_SERVICE_INFERENCE_INFERENCE_THREAD_H_
