// Gives each environment two numbers: a small one for the policy, and a stream id in the buffer.
#ifndef ROLLPACK_SERVICE_SERVER_STREAM_NUMBERS_H_
#define ROLLPACK_SERVICE_SERVER_STREAM_NUMBERS_H_

#include <algorithm>
#include <cstdint>
#include <memory>
#include <random>
#include <set>
#include <vector>

#include "service/inference/inference_job.h"

namespace rollpack {

// Maps a peer's stream number to a stream id in the buffer. Each peer gets its own offset in the
// 64-bit range, so its streams do not collide with those of other peers or of the buffer's owner.
inline int64_t PrivateStream(uint64_t peer, int64_t stream) {
  // Spreads neighbouring peer ids far apart.
  constexpr uint64_t kHashMultiplier = 0x9e3779b97f4a7c15;
  return static_cast<int64_t>(peer * kHashMultiplier + static_cast<uint64_t>(stream));
}

// Reuses the numbers of departed environments, so the numbers stay small and a policy can index
// per-environment state by them. Single-threaded.
class StreamNumbers {
 public:
  // Numbers `envs` new environments. Puts the policy's numbers in the job's request, and returns
  // the stream ids for the buffer.
  std::vector<int64_t> Assign(const std::shared_ptr<InferenceJob>& job, int64_t envs) {
    // A number is free once no thread holds the job that had it.
    std::erase_if(assignments_, [&](const Assignment& assignment) {
      if (!assignment.job.expired()) return false;
      free_.insert(assignment.streams.begin(), assignment.streams.end());
      return true;
    });
    std::vector<int64_t> in_buffer;
    for (int64_t env = 0; env < envs; ++env) {
      job->request.streams.push_back(free_.empty() ? next_policy_stream_++
                                                   : free_.extract(free_.begin()).value());
      in_buffer.push_back(PrivateStream(id_, next_buffer_stream_++));
    }
    assignments_.push_back({job, job->request.streams});
    return in_buffer;
  }

 private:
  struct Assignment {
    std::weak_ptr<InferenceJob> job;
    std::vector<int64_t> streams;
  };

  uint64_t id_ = uint64_t{std::random_device()()} << 32 | 1;
  int64_t next_buffer_stream_ = 0;
  int64_t next_policy_stream_ = 0;
  std::set<int64_t> free_;
  std::vector<Assignment> assignments_;
};

}  // namespace rollpack

#endif  // ROLLPACK_SERVICE_SERVER_STREAM_NUMBERS_H_
