// Acts that are answered and not recorded.
#ifndef ROLLPACK_SERVICE_QUERIES_H_
#define ROLLPACK_SERVICE_QUERIES_H_

#include <memory>
#include <utility>
#include <vector>

#include "service/inference.h"

namespace rollpack {

// Passes them to a policy's thread, and holds them until there is one. Single-threaded.
class Queries {
 public:
  // `inference` must outlive every later call.
  void Start(Inference& inference) {
    inference_ = &inference;
    for (std::shared_ptr<Group>& group : std::exchange(held_, {})) Submit(std::move(group));
  }

  void Submit(std::shared_ptr<Group> group) {
    if (inference_ != nullptr) return inference_->Submit(std::move(group));
    std::erase_if(held_, [](const std::shared_ptr<Group>& held) { return held->closed; });
    held_.push_back(std::move(group));
  }

 private:
  Inference* inference_ = nullptr;
  std::vector<std::shared_ptr<Group>> held_;
};

}  // namespace rollpack

#endif  // ROLLPACK_SERVICE_QUERIES_H_
