// The one entry point of the LibTorch module, which DefaultBackend::LoadTorchLibrary looks up.

#include "learner/network/torch/torch_backend.h"

extern "C" rollpack::Backend* RollpackCreateTorchBackend() { return new rollpack::TorchBackend; }
