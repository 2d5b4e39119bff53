// The Module that runs an `mlp` model with rollpack's own code, on a CPU or a GPU.
#ifndef ROLLPACK_LEARNER_NETWORK_FUSED_FUSED_MLP_H_
#define ROLLPACK_LEARNER_NETWORK_FUSED_FUSED_MLP_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include <absl/status/statusor.h>

#include "learner/compute/launcher.h"
#include "learner/kernels/mlp.h"
#include "learner/network/fused/tile_operations.h"
#include "rollpack/learner/module.h"

namespace rollpack {

// Checks the calls, and keeps the activations. A subclass for each kind of device computes.
class FusedMlp : public Module {
 public:
  // On a GPU, cuBLAS is the better choice for wider hidden layers.
  static constexpr int64_t kMaxGpuWidth = 256;

  // Whether the fused MLP runs the models that `config` describes, or this part of one model.
  static bool Runs(const Config::Model& config, const Device& device);
  static bool Runs(const ModuleOptions& options);
  // Whether it can run the layers at all, in float32 and whatever their width.
  static bool CanRun(const ModuleOptions& options);

  // CanRun must be true. On a CPU, large calls are shared among `threads` threads.
  static std::unique_ptr<Module> CreateForCpu(const ModuleOptions& options,
                                              const TileOperations& operations, int64_t threads);
  static std::unique_ptr<Module> CreateForGpu(const ModuleOptions& options);

  bool is_fused() const final { return true; }
  absl::Status Forward(const ForwardArguments& arguments) final;
  absl::Status Backward(const BackwardArguments& arguments) final;

 protected:
  struct ForwardCall {
    TypedArray input;
    float* output;
    int64_t rows;
    NeededRows needed;
    float* kept;  // Room for KeptFloats(rows) activations. Null if none are to be kept.
  };
  struct BackwardCall {
    const float* kept;
    const float* output_gradient;
    int64_t rows;
    NeededRows needed;
    float* gradient;        // The model's flat gradient. Null if it is to be left alone.
    bool adds;              // Whether to add to the gradient, and not to replace it.
    float* input_gradient;  // May be null.
  };

  // An array on the device that is replaced by a larger one when it is too small. Earlier arrays
  // stay allocated, because captured graphs may still use them.
  class Scratch {
   public:
    // A new array holds zeros.
    absl::StatusOr<float*> AtLeast(int64_t floats, const Launcher& launcher);

   private:
    std::vector<Block> arrays_;
  };

  explicit FusedMlp(const ModuleOptions& options);

  virtual int64_t KeptFloats(int64_t rows) const = 0;
  virtual absl::Status RunForward(const ForwardCall& call) = 0;
  virtual absl::Status RunBackward(const BackwardCall& call) = 0;

  const Mlp& mlp() const { return mlp_; }
  const float* weights() const { return FloatsOf(weight_block()); }
  const Launcher& launcher() const { return launcher_; }

 private:
  const Mlp mlp_;
  const std::optional<Block> gradient_;
  const Launcher launcher_;
  Scratch activations_;
  const float* kept_ = nullptr;  // The activations that Backward has not used yet.
  int64_t kept_rows_ = 0;
  NeededRows kept_needed_;
};

}  // namespace rollpack

#endif  // ROLLPACK_LEARNER_NETWORK_FUSED_FUSED_MLP_H_
