// A module, bound to the rows that it runs on.
#ifndef ROLLPACK_LEARNER_TRAINING_NETWORK_PASS_H_
#define ROLLPACK_LEARNER_TRAINING_NETWORK_PASS_H_

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string>
#include <vector>

#include <absl/status/statusor.h>

#include "learner/compute/launcher.h"
#include "rollpack/learner/module.h"

namespace rollpack {

// Owns the module's outputs for all the rows, and their gradient. The rows are run in pieces, so
// that only one piece's activations are in memory at a time. All the views that the module needs
// are made once, so Forward and Backward allocate nothing.
class NetworkPass {
 public:
  // `field` of `block` holds one or more of the module's input rows for each row of the block. A
  // piece is made of whole rows of the block, and for a module with memory each is one sequence.
  // `module` must outlive the pass.
  static absl::StatusOr<NetworkPass> Create(Module& module, const Block& block,
                                            const std::string& field, int64_t pieces,
                                            Module::Keep keep, const Launcher& launcher);

  // With `needed_rows`, a count on the device, rows beyond that many may be skipped.
  absl::Status Forward(int64_t piece, const int32_t* needed_rows = nullptr) const;
  // Back-propagates output_gradient(). The first piece replaces the module's share of the flat
  // gradient, and the others add to it.
  absl::Status Backward(int64_t piece) const;
  // Writes input_gradient(), and leaves the flat gradient alone.
  absl::Status BackwardToInput(int64_t piece) const;
  // As Backward, for an encoder: its outputs' gradient is the sum of its heads' input gradients.
  absl::Status BackwardFrom(int64_t piece, std::initializer_list<const NetworkPass*> heads) const;

  // As Module::LeavesCoresFree, for a piece that takes much longer than waking a thread.
  bool IsWorthAThread() const;

  Team::Range RowsIn(int64_t piece) const { return pieces_[piece].rows; }
  const Block& input_block() const { return input_; }
  const Block& output_block() const { return output_; }
  const float* outputs() const { return FloatsOf(output_); }
  // The loss writes this, and it starts as zeros. In a pass that keeps nothing, it is free to use
  // as scratch space.
  float* output_gradient() const { return FloatsOf(output_gradient_); }
  // Only for Keep::kForInputAndWeights.
  const float* input_gradient() const { return FloatsOf(*pieces_[0].backward.input_gradient); }
  // Only for a module with memory: where to put each sequence's state before each Forward, and
  // which rows start an episode. At first, none does.
  float* state() const { return FloatsOf(pieces_[0].forward.recurrence->state); }
  bool* is_first() const {
    return reinterpret_cast<bool*>(pieces_[0].forward.recurrence->is_first.data(0));
  }

 private:
  struct Piece {
    Team::Range rows;
    Module::ForwardArguments forward;
    Module::BackwardArguments backward;
  };

  NetworkPass(Module& module, Launcher launcher, Block input, Block output, Block output_gradient);

  Module* module_;
  Launcher launcher_;
  Block input_;
  Block output_;
  Block output_gradient_;
  std::vector<Piece> pieces_;
};

}  // namespace rollpack

#endif  // ROLLPACK_LEARNER_TRAINING_NETWORK_PASS_H_
