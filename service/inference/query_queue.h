// The queue of queries, which are Acts that the policy answers but the server does not record.
#ifndef ROLLPACK_SERVICE_INFERENCE_QUERY_QUEUE_H_
#define ROLLPACK_SERVICE_INFERENCE_QUERY_QUEUE_H_

#include <memory>
#include <utility>
#include <vector>

#include "service/inference/inference_thread.h"

namespace rollpack {

// Passes queries to an inference thread, and holds them until Start supplies that thread.
// Single-threaded.
class QueryQueue {
 public:
  // `inference` must outlive every later call.
  void Start(InferenceThread& inference) {
    inference_ = &inference;
    for (const std::weak_ptr<InferenceJob>& held : std::exchange(held_, {})) {
      if (const std::shared_ptr<InferenceJob> job = held.lock()) Submit(job);
    }
  }

  void Submit(const std::shared_ptr<InferenceJob>& job) {
    if (inference_ != nullptr) return inference_->Submit({&job, 1});
    std::erase_if(held_, [](const std::weak_ptr<InferenceJob>& held) { return held.expired(); });
    held_.push_back(job);
  }

 private:
  InferenceThread* inference_ = nullptr;
  std::vector<std::weak_ptr<InferenceJob>> held_;  // A job expires when its session ends.
};

}  // namespace rollpack

#endif  // ROLLPACK_SERVICE_INFERENCE_QUERY_QUEUE_H_
