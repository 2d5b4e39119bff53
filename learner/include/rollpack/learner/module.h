// The interface of a neural network, independent of the framework that computes it.
#ifndef ROLLPACK_LEARNER_MODULE_H_
#define ROLLPACK_LEARNER_MODULE_H_

#include <cstdint>
#include <optional>

#include <absl/status/status.h>

#include "rollpack/block.h"
#include "rollpack/learner/model.h"
#include "rollpack/learner/needed_rows.h"

namespace rollpack {

// What a Module is made from. A module owns no weights: the learner keeps those of all its networks
// in one block, which it publishes, saves and hands to the optimizer.
struct ModuleOptions {
  const Model& model;
  Model::Part part = Model::Part::kWhole;
  // float32, with a row for each value of the whole model, laid out as Model::parameters says. The
  // block includes the untrained buffers, such as a normalizer's statistics.
  Block weights;
  // Laid out like `weights`. Empty if the module is never trained.
  std::optional<Block> gradient = std::nullopt;
  Stream stream = nullptr;  // Where the module queues all its work.
};

// Maps a block of inputs to a block of outputs, and back-propagates through that. Modules chain: an
// encoder's output is a head's input, and the head's input gradient is the encoder's output
// gradient.
//
// A module is made and called inside its ComputeStream's Run or Capture. Every block is on that
// stream's device. After one call with a given number of rows, further calls with that number must
// be capturable in a CUDA graph: they read nothing on the host, and wait for nothing.
class Module {
 public:
  // What a module with a state needs beside its input, whose rows are then [sequences, steps].
  struct Recurrence {
    // A row of state_size() values for each sequence. Forward reads the state before the first
    // step, and replaces it with the state after the last.
    Block state;
    // bool, for each row of the input. Where it is true, the state is reset before that step.
    Block is_first;
  };

  // Which gradients the next Backward will be asked for, and so which activations Forward keeps.
  enum class Keep : uint8_t { kNothing, kForWeights, kForInputAndWeights };

  struct ForwardArguments {
    Block input;   // Has the field input(), and may have other fields.
    Block output;  // Has only the field output(), and as many rows as `input`.
    // Calls with kNothing may come between a Forward that keeps activations and its Backward.
    Keep keep = Keep::kNothing;
    std::optional<Recurrence> recurrence = std::nullopt;
    // The module may skip the rows that are not needed. With kForWeights it may skip them in the
    // next Backward too, so their output gradient must be 0.
    NeededRows needed = {};
  };

  // What Backward does to the module's share of the flat gradient. Untrained values get 0.
  enum class WeightGradient : uint8_t { kWrite, kAdd, kLeave };

  struct BackwardArguments {
    Block output_gradient;  // Laid out as the output.
    WeightGradient weight_gradient = WeightGradient::kWrite;
    // If given, this block receives the gradient of the input. The input must then be float32.
    std::optional<Block> input_gradient = std::nullopt;
  };

  virtual ~Module() = default;

  // One row of the input and of the output. The output is float32.
  const Field& input() const { return input_; }
  const Field& output() const { return output_; }
  const Block& weight_block() const { return weights_; }
  // The float32 values of one sequence's recurrent state. 0 for a feed-forward module.
  virtual int64_t state_size() const { return 0; }
  // Whether the module calls no framework, so that a small call takes only microseconds.
  virtual bool is_fused() const { return false; }

  // Whether a call with this many rows runs on the calling thread alone, although the run may use
  // more cores. Any thread may then make the call, while other modules run on other threads.
  virtual bool LeavesCoresFree(int64_t /*rows*/) const { return false; }

  virtual absl::Status Forward(const ForwardArguments& arguments) = 0;
  // Back-propagates through the latest Forward that kept its activations, and frees them.
  virtual absl::Status Backward(const BackwardArguments& arguments) = 0;

 protected:
  explicit Module(const ModuleOptions& options)
      : weights_(options.weights),
        input_(options.model.InputOf(options.part)),
        output_(options.model.OutputOf(options.part)) {}

 private:
  Block weights_;
  Field input_;
  Field output_;
};

}  // namespace rollpack

#endif  // ROLLPACK_LEARNER_MODULE_H_
