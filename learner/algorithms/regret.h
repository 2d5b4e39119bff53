// The regret learner's keys, and its arithmetic (docs/algorithms.md).
#ifndef ROLLPACK_LEARNER_ALGORITHMS_REGRET_H_
#define ROLLPACK_LEARNER_ALGORITHMS_REGRET_H_

#include <cstdint>

#include "learner/losses/distribution.h"
#include "learner/losses/episode_packing.h"
#include "learner/losses/step_selection.h"
#include "learner/losses/terms.h"

namespace rollpack {

struct RegretSettings {
  double epsilon = 0.25;
  double entropy_start = 0.5;
  double entropy_end = 0.1;
  double floor = -6;
  double critic_rate = 1.5;
  double average_rate = 0.002;
  double magnet = 0;
};

// What one episode adds to the two losses, and to their denominators.
struct RegretSums {
  float policy_loss;
  float critic_loss;
  float entropy;
  float reach;  // The sum of w.
  float steps;
};

// The gradients of the policy's and the critic's losses, before each is divided by its denominator.
// Here pi is the policy, mu the behaviour, and a the move that was taken.
struct RegretGradients {
  float gamma;
  float epsilon;
  float floor;
  float magnet;
  // The entropy's weight decays geometrically over the run.
  float entropy_start;
  float log_entropy_decay;
  const BatchLimits* limits;
  int64_t length;
  Team::Range episodes;  // Those to differentiate now.
  const PackedEpisode* packed;
  // Each is [episodes, length], and only an episode's packed steps are read.
  const int64_t* action;
  const float* behaviour_log_prob;
  const float* reward;  // The mover's.
  const uint8_t* player;
  LegalActions legal;  // [episodes, length, actions]
  // Each is [packed rows, actions].
  const float* logits;
  const float* average_logits;  // Those of the moving average. Null if `magnet` is 0.
  const float* q;               // The critic's, for the mover.
  float* logit_gradient;
  float* q_gradient;
  RegretSums* sums;  // One for each episode.

  ROLLPACK_HOST_DEVICE void operator()(const Team& team) const {
    const float entropy_weight = entropy_start * expf(limits->fraction_done * log_entropy_decay);
    team.Split(episodes.end - episodes.begin, [&](int64_t i) {
      const int64_t episode = episodes.begin + i;
      WalkBackwards(episode * length, packed[episode]);
      sums[episode] = WalkForwards(episode * length, packed[episode], entropy_weight);
    });
  }

 private:
  // y is the move's reward plus the next decision's value U, negated if the seat changes. U is the
  // critic's expectation, corrected by what the move really led to. Leaves pi in `logit_gradient`,
  // and the critic's gradient, which is Q(a) - y.
  ROLLPACK_HOST_DEVICE void WalkBackwards(int64_t first, PackedEpisode own) const {
    float u = 0;
    for (int32_t step = own.steps - 1; step >= 0; --step) {
      const int64_t t = first + step;
      const int64_t row = int64_t{own.first_row + step} * legal.actions;
      float* const pi = logit_gradient + row;
      const Softmax fills_pi(logits + row, legal.InRow(t), pi);
      const bool seat_changes = step + 1 < own.steps && player[t + 1] != player[t];
      const float y = reward[t] + gamma * (seat_changes ? -u : u);
      for (int32_t a = 0; a < legal.actions; ++a) q_gradient[row + a] = 0;
      const float error = q_gradient[row + action[t]] = q[row + action[t]] - y;
      u = -pi[action[t]] * expf(-behaviour_log_prob[t]) * error;
      for (int32_t a = 0; a < legal.actions; ++a) u += pi[a] * q[row + a];
    }
  }

  // w is the product of pi / mu over the opponent's earlier moves. Each action is pushed by its
  // regret in proportion to mu, not pi, so that a rare one can come back. An action that is below
  // the floor is pushed no further down.
  ROLLPACK_HOST_DEVICE RegretSums WalkForwards(int64_t first, PackedEpisode episode,
                                               float entropy_weight) const {
    RegretSums sum = {0, 0, 0, 0, static_cast<float>(episode.steps)};
    float first_players_ratios = 1;
    float second_players_ratios = 1;
    for (int32_t step = 0; step < episode.steps; ++step) {
      const int64_t t = first + step;
      const int64_t row = int64_t{episode.first_row + step} * legal.actions;
      const LegalActions own = legal.InRow(t);
      float* const pi = logit_gradient + row;
      const float normalizer = LogNormalizer(row, own);
      const auto log_pi = [&](int32_t a) { return logits[row + a] - normalizer; };
      const float over_mu = expf(-behaviour_log_prob[t]);
      const float w = player[t] == 0 ? second_players_ratios : first_players_ratios;
      (player[t] == 0 ? first_players_ratios : second_players_ratios) *= pi[action[t]] * over_mu;

      // The estimate of an action's value is Q, plus (y - Q(a)) / mu(a) for the move
      // itself. The gain is centred below, so the magnet's logits need no normalizer.
      const auto gain = [&](int32_t a) {
        const float drift =
            average_logits == nullptr ? 0 : logits[row + a] - average_logits[row + a];
        return q[row + a] - over_mu * q_gradient[row + a] - entropy_weight * log_pi(a) -
               magnet * drift;
      };
      float expected_gain = 0;
      for (int32_t a = 0; a < own.actions; ++a) {
        expected_gain += pi[a] * gain(a);
        sum.entropy -= pi[a] * log_pi(a);
      }
      const float uniform = own.Uniform();
      const auto force = [&](int32_t a) {
        const float push = w * own.Explore(a, pi[a], uniform, epsilon) * (gain(a) - expected_gain);
        return push < 0 && log_pi(a) < floor ? 0 : push;
      };

      // The policy's loss is -sum(force log pi), with the force held constant.
      float total_force = 0;
      for (int32_t a = 0; a < own.actions; ++a) {
        total_force += force(a);
        sum.policy_loss -= force(a) * log_pi(a);
      }
      sum.critic_loss += q_gradient[row + action[t]] * q_gradient[row + action[t]] / 2;
      sum.reach += w;
      for (int32_t a = 0; a < own.actions; ++a)
        logit_gradient[row + a] = pi[a] * total_force - force(a);
    }
    return sum;
  }

  // A logit minus its log-probability. It is taken at the likeliest action, where it is most exact.
  ROLLPACK_HOST_DEVICE float LogNormalizer(int64_t row, LegalActions own) const {
    const float* const pi = logit_gradient + row;
    int32_t likeliest = 0;
    float highest = 0;
    for (int32_t a = 0; a < own.actions; ++a) {
      likeliest = pi[a] > highest ? a : likeliest;
      highest = Max(highest, pi[a]);
    }
    return logits[row + likeliest] - logf(Max(highest, 1e-30F));
  }
};
ROLLPACK_KERNEL(RegretGradients);

// Divides the policy's gradient by the sum of w, and the critic's by the number of steps.
struct AverageRegretGradients {
  Team::Range episodes;
  float share;  // Of these episodes in the update.
  int64_t actions;
  const PackedEpisode* packed;
  const RegretSums* sums;
  float* logit_gradient;
  float* q_gradient;
  float* terms;  // policy_loss, value_loss and entropy.

  ROLLPACK_HOST_DEVICE void operator()(const Team& team) const {
    const int64_t count = episodes.end - episodes.begin;
    const RegretSums* const own = sums + episodes.begin;
    const double reach = team.Sum(count, [&](int64_t i) { return own[i].reach; });
    const double steps = team.Sum(count, [&](int64_t i) { return own[i].steps; });
    const auto by_reach = static_cast<float>(share / Max(reach, 1e-30));
    const auto by_steps = static_cast<float>(share / Max(steps, 1.0));
    const int64_t first = packed[episodes.begin].first_row * actions;
    team.Split(static_cast<int64_t>(steps) * actions, [=, *this](int64_t i) {
      logit_gradient[first + i] *= by_reach;
      q_gradient[first + i] *= by_steps;
    });
    Terms<3> means;
    team.Split(count, [&](int64_t i) {
      means.Add({{own[i].policy_loss * by_reach, own[i].critic_loss * by_steps,
                  own[i].entropy * by_steps}},
                1);
    });
    means.AddTo(terms, team);
  }
};
ROLLPACK_KERNEL(AverageRegretGradients);

}  // namespace rollpack

#endif  // ROLLPACK_LEARNER_ALGORITHMS_REGRET_H_
