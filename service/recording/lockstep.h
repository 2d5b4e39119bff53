// Passes Acts on in rounds, so that what a run records does not depend on timing.
#ifndef ROLLPACK_SERVICE_RECORDING_LOCKSTEP_H_
#define ROLLPACK_SERVICE_RECORDING_LOCKSTEP_H_

#include <algorithm>
#include <cstdint>
#include <memory>
#include <utility>
#include <vector>

#include "service/recording/completed_steps.h"

namespace rollpack {

// An Act whose steps are not in the buffer yet.
struct UnrecordedAct {
  const CompletedSteps* steps;
  std::shared_ptr<InferenceJob> job;
};

// Single-threaded.
class Lockstep {
 public:
  // A round has one Act from each of `groups` groups.
  explicit Lockstep(int64_t groups) : groups_(groups) {}

  void AllowRound() { is_allowed_ = true; }
  bool awaits_round() const { return is_allowed_; }

  // Returns no Acts, unless a round is allowed and `waiting` holds all of it. The streams are
  // numbered anew, because the server numbers them in the order in which actors happen to be ready.
  std::vector<UnrecordedAct> TakeRound(std::vector<UnrecordedAct>& waiting) {
    if (!is_allowed_ || std::ssize(waiting) < groups_) return {};
    is_allowed_ = false;
    std::ranges::sort(waiting, {}, [](const UnrecordedAct& act) {
      return std::pair{act.job->session_number, act.job->group_index};
    });
    for (int64_t next = 0; const UnrecordedAct& act : waiting) {
      for (int64_t& stream : act.job->request.streams) stream = next++;
    }
    return std::exchange(waiting, {});
  }

 private:
  int64_t groups_;
  bool is_allowed_ = false;
};

}  // namespace rollpack

#endif  // ROLLPACK_SERVICE_RECORDING_LOCKSTEP_H_
