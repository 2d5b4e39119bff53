// The keys of the learner that trains on its own tree search, and its loss (docs/search.md).
#ifndef ROLLPACK_LEARNER_ALGORITHMS_SEARCH_H_
#define ROLLPACK_LEARNER_ALGORITHMS_SEARCH_H_

#include <cstdint>

#include "learner/kernels/mlp.h"
#include "learner/losses/distribution.h"
#include "learner/losses/episode_packing.h"
#include "learner/losses/terms.h"

namespace rollpack {

struct SearchSettings {
  int64_t simulations = 64;
  int64_t considered = 16;
  double value_scale = 0.1;
  double epsilon = 0.05;
  double lambda = 0.8;
  double value_weight = 1;
  int64_t capacity = 200'000;
  int64_t min_size = 250;  // In games.
  double samples_per_insert = 8;
};

// The policy learns the search's improved policy, by cross-entropy. The value learns the return
//   G(t) = reward(t) - gamma x ((1 - lambda) x search_value(t + 1) + lambda x G(t + 1)),
// which with a lambda of 1 is the game's outcome. What follows a random move says nothing about the
// position, so there G(t) is search_value(t).
struct SearchLoss {
  float gamma;
  float lambda;
  float value_weight;
  float share;  // Of these games in the update.
  int64_t length;
  Team::Range games;
  const PackedEpisode* packed;
  // Each is [games, length].
  const float* behaviour_log_prob;
  const float* reward;
  const float* search_value;
  // Each is [games, length, actions].
  LegalActions legal;
  const float* action_weights;
  // Each is [packed rows, actions + 1]: the logits, and the value before its tanh.
  const float* outputs;
  float* gradient;
  float* terms;  // policy_loss, value_loss and entropy.

  ROLLPACK_HOST_DEVICE void operator()(const Team& team) const {
    // With search.epsilon up to 1/2, the search's move has a probability over 1/2, and others 1/4
    // at most.
    constexpr float kLogProbOfRandomMove = -1;
    const PackedEpisode last = packed[games.end - 1];
    const int32_t steps = last.first_row + last.steps - packed[games.begin].first_row;
    const float weight = share / static_cast<float>(Max(steps, 1));
    Terms<3> means;
    team.Split(games.end - games.begin, [&](int64_t i) {
      const PackedEpisode game = packed[games.begin + i];
      float later = 0;
      for (int32_t step = game.steps - 1; step >= 0; --step) {
        const int64_t t = (games.begin + i) * length + step;
        const bool is_random = behaviour_log_prob[t] < kLogProbOfRandomMove;
        const float target = is_random ? search_value[t] : reward[t] - gamma * later;
        later = (1 - lambda) * search_value[t] + lambda * target;
        means.Add(Differentiate(t, game.first_row + step, target, weight), weight);
      }
    });
    means.AddTo(terms, team);
  }

 private:
  ROLLPACK_HOST_DEVICE Terms<3> Differentiate(int64_t t, int64_t row, float target,
                                              float weight) const {
    const float* const logits = outputs + row * (legal.actions + 1);
    float* const own = gradient + row * (legal.actions + 1);
    const Softmax softmax(logits, legal.InRow(t), /*probs=*/own);
    const float normalizer = softmax.LogNormalizer();
    const float entropy = softmax.Entropy(normalizer);
    float cross_entropy = 0;
    for (int32_t a = 0; a < legal.actions; ++a) {
      const float wanted = action_weights[t * legal.actions + a];
      cross_entropy -= wanted * softmax.LogProb(a, normalizer);
      own[a] = weight * (own[a] - wanted);
    }
    const float value = Activate(Activation::kTanh, logits[legal.actions]);
    const float error = value - target;
    own[legal.actions] = BackThrough(Activation::kTanh, weight * value_weight * error, value);
    return {{cross_entropy, error * error / 2, entropy}};
  }
};
ROLLPACK_KERNEL(SearchLoss);

}  // namespace rollpack

#endif  // ROLLPACK_LEARNER_ALGORITHMS_SEARCH_H_
