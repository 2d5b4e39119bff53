// Runs networks on the real steps of a batch of padded episodes.
#ifndef ROLLPACK_LEARNER_TRAINING_PACKED_EPISODES_H_
#define ROLLPACK_LEARNER_TRAINING_PACKED_EPISODES_H_

#include <cstdint>
#include <deque>
#include <set>
#include <string>

#include <absl/status/statusor.h>

#include "learner/losses/episode_packing.h"
#include "learner/training/network_pass.h"

namespace rollpack {

// Most episodes are far shorter than the longest, so most of such a batch is padding. This class
// copies the used steps' inputs end to end, within each piece of an update. The passes that it
// makes have those packed rows, and compute no others if their modules can skip rows.
class PackedEpisodes {
 public:
  // `used` is as in SelectSteps. `inputs` names the fields that the modules will read.
  static absl::StatusOr<PackedEpisodes> Create(const Block& batch, const Block& used,
                                               const std::set<std::string>& inputs, int64_t pieces,
                                               const Launcher& launcher);

  // The pass lives as long as this object. A loss must write the gradient of packed rows alone.
  absl::StatusOr<const NetworkPass*> AddPass(Module& module, Module::Keep keep);

  // Call once for each batch, when `used` is known.
  absl::Status Pack() const;
  absl::Status Forward(const NetworkPass& pass, int64_t piece) const {
    return pass.Forward(piece, end_row(piece));
  }

  int64_t length() const { return used_.rows() / batch_.rows(); }
  Team::Range EpisodesIn(int64_t piece) const {
    return Team::Part(batch_.rows(), piece, end_rows_.rows());
  }
  // These two are on the device. See PackEpisodes.
  PackedEpisode* episodes() const { return ArrayOf<PackedEpisode>(places_, "episodes"); }
  int32_t* end_row(int64_t piece) const { return ArrayOf<int32_t>(end_rows_, "end_row") + piece; }

 private:
  PackedEpisodes(Launcher launcher, Block batch, Block used, Block inputs, Block places,
                 Block end_rows);

  Launcher launcher_;
  Block batch_;
  Block used_;
  Block inputs_;
  Block places_;
  Block end_rows_;
  std::deque<NetworkPass> passes_;
};

}  // namespace rollpack

#endif  // ROLLPACK_LEARNER_TRAINING_PACKED_EPISODES_H_
