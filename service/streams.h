// The numbers of environments: for the policy, and in the buffer.
#ifndef ROLLPACK_SERVICE_STREAMS_H_
#define ROLLPACK_SERVICE_STREAMS_H_

#include <algorithm>
#include <cstdint>
#include <memory>
#include <random>
#include <set>
#include <vector>

#include "service/group.h"

namespace rollpack {

// Each peer's streams start at a place of their own among the 2^64 of the buffer, so that they meet
// neither another peer's nor those of the buffer's owner.
inline int64_t PrivateStream(uint64_t peer, int64_t stream) {
  constexpr uint64_t kScatter = 0x9e3779b97f4a7c15;  // Sends ids that are close far apart.
  return static_cast<int64_t>(peer * kScatter + static_cast<uint64_t>(stream));
}

// The policy's numbers stay small, so that it can keep a state for each. Single-threaded.
class Streams {
 public:
  void Assign(const std::shared_ptr<Group>& group, int64_t envs) {
    // A number is free once no thread holds its last group.
    std::erase_if(lent_, [&](const Loan& loan) {
      if (!loan.group.expired()) return false;
      free_.insert(loan.streams.begin(), loan.streams.end());
      return true;
    });
    for (int64_t env = 0; env < envs; ++env) {
      group->streams.push_back(free_.empty() ? count_++ : free_.extract(free_.begin()).value());
      group->buffer_streams.push_back(PrivateStream(id_, assigned_++));
    }
    lent_.push_back({group, group->streams});
  }

 private:
  struct Loan {
    std::weak_ptr<Group> group;
    std::vector<int64_t> streams;
  };

  uint64_t id_ = uint64_t{std::random_device()()} << 32 | 1;
  int64_t assigned_ = 0;
  int64_t count_ = 0;
  std::set<int64_t> free_;
  std::vector<Loan> lent_;
};

}  // namespace rollpack

#endif  // ROLLPACK_SERVICE_STREAMS_H_
