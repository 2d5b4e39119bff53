#include "learner/network/initial_weights.h"

#include <algorithm>
#include <cmath>
#include <random>
#include <vector>

#include "learner/compute/kernel.h"

namespace rollpack {
namespace {

// Gram-Schmidt, which on Gaussian vectors gives a result that is uniform over the orthonormal sets.
void Orthonormalize(std::vector<double>& vectors, int64_t length) {
  const auto dot = [length](const double* a, const double* b) {
    return Team().Sum(length, [=](int64_t i) { return a[i] * b[i]; });
  };
  for (double* own = vectors.data(); own < vectors.data() + vectors.size(); own += length) {
    for (const double* done = vectors.data(); done < own; done += length) {
      const double along = dot(own, done);
      for (int64_t i = 0; i < length; ++i) own[i] -= along * done[i];
    }
    const double scale = 1 / std::sqrt(dot(own, own));
    for (int64_t i = 0; i < length; ++i) own[i] *= scale;
  }
}

}  // namespace

void InitializeWeights(const Model& model, uint64_t seed, std::span<float> weights) {
  std::mt19937_64 random(seed);
  int64_t users_values = 0;
  for (const Parameter& parameter : model.parameters()) {
    const std::span<float> own = weights.subspan(parameter.offset, parameter.size);
    if (const UserEncoder* const user = model.layers[parameter.layer].user.get()) {
      std::copy_n(user->initial_values.begin() + users_values, parameter.size, own.begin());
      users_values += parameter.size;
      continue;
    }
    std::ranges::fill(own, parameter.initial_value);
    if (parameter.initial_gain == 0) continue;
    const int64_t outputs = parameter.shape[0];
    const int64_t inputs = parameter.size / outputs;
    const auto [count, length] = std::minmax(outputs, inputs);
    std::normal_distribution<double> normal(0, 1 / std::sqrt(length));
    // More work would take seconds, during which the process could not react to a stop signal.
    if (length * count * count > int64_t{1} << 31) {
      std::ranges::generate(own, [&] { return parameter.initial_gain * normal(random); });
      continue;
    }
    std::vector<double> vectors(parameter.size);
    std::ranges::generate(vectors, [&] { return normal(random); });
    Orthonormalize(vectors, length);
    // The vectors are the matrix's rows or, if it is tall, its columns.
    for (int64_t i = 0; i < parameter.size; ++i) {
      const int64_t at = outputs <= inputs ? i : i % inputs * length + i / inputs;
      own[i] = static_cast<float>(parameter.initial_gain * vectors[at]);
    }
  }
}

}  // namespace rollpack
