// The learners of one run, and the collectives that they share. The program that hosts the learner
// supplies them: rollpack's own are those of torch.distributed.
#ifndef ROLLPACK_LEARNER_RANK_GROUP_H_
#define ROLLPACK_LEARNER_RANK_GROUP_H_

#include <cstdint>
#include <cstring>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include <absl/status/statusor.h>

#include "rollpack/block.h"
#include "rollpack/schema/status.h"

namespace rollpack {

struct RankPlace {
  int64_t rank = 0;
  int64_t size = 1;
  int64_t ranks_on_machine = 1;
  int64_t gpu = 0;  // The GPU that this rank takes, unless the configuration names one.
  // How other machines reach this one. Empty if it is rank 0's machine.
  std::string host = {};
  // Whether actors are all given rank 0's address, and must be spread over the ranks.
  bool spreads_actors = false;
};

// This base class is the group of a run that has one rank. Every rank must make the same calls in
// the same order, from one thread. A call fails with kAborted, naming the rank, if another rank has
// failed or died.
class RankGroup {
 public:
  static RankGroup& Alone() {
    static RankGroup alone({});
    return alone;
  }

  explicit RankGroup(RankPlace place) : place_(std::move(place)) {}
  virtual ~RankGroup() = default;

  const RankPlace& place() const { return place_; }
  int64_t size() const { return place_.size; }
  // Rank 0 evaluates, and writes the run's checkpoints and its summary.
  bool is_first() const { return place_.rank == 0; }

  // Comes before any Sum. `collective` is the value of learner.collective.
  virtual absl::Status UseDevice(const std::string& /*device*/, const std::string& /*collective*/) {
    return absl::OkStatus();
  }
  // Replaces the values of a block's one field with their sums over the ranks. All ranks get the
  // same bits. It is ordered with the work on `stream`, and cannot be captured in a graph.
  virtual absl::Status Sum(const Block& /*values*/, Stream /*stream*/) { return absl::OkStatus(); }
  // Returns every rank's bytes, in the order of the ranks.
  virtual absl::StatusOr<std::vector<std::string>> Exchange(const std::string& own) {
    return std::vector{own};
  }
  // Every rank has finished its set-up, so from now on a long silence means a lost rank.
  virtual void OnTraining() {}
  // This rank makes no more calls. An error is what the other ranks' next calls then fail with.
  // Only the first Leave counts.
  virtual void Leave(const absl::Status& /*outcome*/) {}

  template <typename T>
  absl::StatusOr<std::vector<T>> ExchangeValues(const T& own) {
    static_assert(std::is_trivially_copyable_v<T>);
    ASSIGN_OR_RETURN(const std::vector<std::string> all,
                     Exchange(std::string(reinterpret_cast<const char*>(&own), sizeof(T))));
    std::vector<T> values(all.size());
    for (size_t i = 0; i < all.size(); ++i) {
      if (all[i].size() != sizeof(T))
        return absl::InternalError(
            absl::StrCat("rank ", i, " is out of step with rank ", place_.rank));
      std::memcpy(&values[i], all[i].data(), sizeof(T));
    }
    return values;
  }

 private:
  RankPlace place_;
};

}  // namespace rollpack

#endif  // ROLLPACK_LEARNER_RANK_GROUP_H_
