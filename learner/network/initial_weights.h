// A model's weights before training.
#ifndef ROLLPACK_LEARNER_NETWORK_INITIAL_WEIGHTS_H_
#define ROLLPACK_LEARNER_NETWORK_INITIAL_WEIGHTS_H_

#include <cstdint>
#include <span>

#include "rollpack/learner/model.h"

namespace rollpack {

// Fills a model's flat weights with orthogonal matrices and zero biases, and leaves the gaps alone.
// The same seed gives the same weights. A very large layer gets Gaussian weights of the same scale.
// A user's network keeps the values that its factory gave it.
void InitializeWeights(const Model& model, uint64_t seed, std::span<float> weights);

}  // namespace rollpack

#endif  // ROLLPACK_LEARNER_NETWORK_INITIAL_WEIGHTS_H_
