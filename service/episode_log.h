// Adds rewards up into episodes.
#ifndef ROLLPACK_SERVICE_EPISODE_LOG_H_
#define ROLLPACK_SERVICE_EPISODE_LOG_H_

#include <cstdint>
#include <deque>
#include <optional>
#include <vector>

#include "service/group.h"

namespace rollpack {

// Single-threaded.
class EpisodeLog {
 public:
  // Follows the group's latest Act.
  void Observe(Group& group);
  // The group's actor has gone, so others must play its share of the evaluation.
  void Abandon(const Group& group);
  // The episodes that ended since the last call; the latest 65,536 at most.
  std::vector<Episode> Take();

  // Scores the next `count` episodes to start. The next ones to end would favour short episodes.
  void StartEvaluation(int64_t count);
  bool evaluating() const { return wanted_ > 0; }
  // Empty until all those episodes have ended.
  std::optional<std::vector<Episode>> evaluation() const;

 private:
  std::deque<Episode> ended_;
  int64_t wanted_ = 0;
  int64_t unstarted_ = 0;
  std::vector<Episode> scored_;
};

}  // namespace rollpack

#endif  // ROLLPACK_SERVICE_EPISODE_LOG_H_
