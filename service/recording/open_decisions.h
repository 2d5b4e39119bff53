// Remembers what each agent last saw and did, while that agent waits for its next turn.
#ifndef ROLLPACK_SERVICE_RECORDING_OPEN_DECISIONS_H_
#define ROLLPACK_SERVICE_RECORDING_OPEN_DECISIONS_H_

#include <algorithm>
#include <cstdint>
#include <vector>

#include "service/inference/inference_job.h"

namespace rollpack {

// One for each group. Single-threaded.
class OpenDecisions {
 public:
  // Call when the group's next Act has come, before `job` is given that Act. Replaces the
  // observation and the answer of each row that has waited with those of its last real decision, so
  // that the recorder can complete that step. `will_wait` says whether any row of the new Act
  // waits.
  void Restore(InferenceJob& job, bool will_wait) {
    PolicyRequest& request = job.request;
    PolicyAnswer& answer = job.answer;
    answer.row_versions.clear();
    if (request.waiting.empty() && !will_wait) return;
    answer.row_versions.assign(request.rows(), answer.policy_version);
    const auto merge = [&](auto& latest, auto& kept) {
      // Until the group's first answer, nothing is kept.
      if (kept.size() != latest.size()) kept = latest;
      const int64_t width = std::ssize(latest) / request.rows();
      for (int64_t row = 0; row < std::ssize(request.waiting); ++row) {
        if (request.waiting[row] != 0)
          std::copy_n(kept.begin() + row * width, width, latest.begin() + row * width);
      }
      kept = latest;
    };
    merge(request.observations, observations_);
    merge(answer.row_versions, answer_.row_versions);
    merge(answer.actions, answer_.actions);
    merge(answer.values, answer_.values);
    merge(answer.log_probs, answer_.log_probs);
    merge(answer.extras, answer_.extras);
  }

 private:
  std::vector<uint8_t> observations_;
  PolicyAnswer answer_;
};

}  // namespace rollpack

#endif  // ROLLPACK_SERVICE_RECORDING_OPEN_DECISIONS_H_
