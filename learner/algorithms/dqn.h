// DQN's keys, and its arithmetic.
#ifndef ROLLPACK_LEARNER_ALGORITHMS_DQN_H_
#define ROLLPACK_LEARNER_ALGORITHMS_DQN_H_

#include <cstdint>

#include "learner/kernels/arrays.h"
#include "learner/losses/distribution.h"
#include "learner/losses/terms.h"

namespace rollpack {

struct DqnSettings {
  int64_t capacity = 100'000;
  int64_t min_size = 1000;
  double samples_per_insert = 8;
  int64_t n_step = 3;
  double alpha = 0.6;
  double beta = 0.4;
  double epsilon = 0.4;
  double epsilon_spread = 7;
  int64_t target_batches = 250;
  int64_t sequence = 16;
  int64_t burn_in = 8;
};

ROLLPACK_HOST_DEVICE float Huber(float error) {
  return fabsf(error) < 1 ? error * error / 2 : fabsf(error) - 0.5F;
}

// The gradient of double DQN's loss by the Q-values. The loss is the mean, over the steps, of
//   weight Huber(Q(obs, action) - reward - discount Q_target(next_obs, argmax Q(next_obs))).
struct DqnLoss {
  int64_t size;
  // Each is [size, actions].
  const float* q;
  const float* next_q;         // By the same network, which chooses the next action.
  const float* next_target_q;  // By the target network, which values it.
  LegalActions next_legal;
  float* q_gradient;
  // Each is [size].
  const int64_t* action;
  const float* reward;    // Summed over the n steps.
  const float* discount;  // 0 after termination.
  const float* weight;    // The importance weight.
  float* priority;        // Receives the absolute error.
  Team::Range rows;       // The rows to differentiate now.
  float* terms;           // td_loss, td_error and q_values.

  ROLLPACK_HOST_DEVICE void operator()(const Team& team) const {
    const float share = 1 / static_cast<float>(size);
    Terms<3> sums;
    team.Split(rows.end - rows.begin, [&](int64_t i) {
      const int64_t row = rows.begin + i;
      const int64_t first = row * next_legal.actions;
      const int32_t best = next_legal.InRow(row).Best(next_q + first);
      const float taken = q[first + action[row]];
      const float error = taken - (reward[row] + discount[row] * next_target_q[first + best]);
      const float distance = fabsf(error);
      sums.Add({{weight[row] * Huber(error), distance, taken}}, share);

      for (int32_t a = 0; a < next_legal.actions; ++a) q_gradient[first + a] = 0;
      q_gradient[first + action[row]] = share * weight[row] * Clamp(error, -1.0F, 1.0F);
      // The buffer would reject a priority that is not finite, but the loss should report it.
      priority[row] = distance < INFINITY ? distance : 0;
    });
    sums.AddTo(terms, team);
  }
};
ROLLPACK_KERNEL(DqnLoss);

// Lays out each sequence of `length` steps as its `length` + 1 observations, and gives two passes
// the state that the sequence's first step was recorded with.
struct StartSequences {
  int64_t sequences;
  int64_t length;
  int64_t row_bytes;
  const std::byte* obs;
  const std::byte* next_obs;
  std::byte* inputs;
  int64_t state_size;
  const float* recorded;
  float* states[2];

  ROLLPACK_HOST_DEVICE void operator()(const Team& team) const {
    for (int64_t s = team.index(); s < sequences; s += team.count()) {
      const int64_t bytes = length * row_bytes;
      const auto copy = [&](std::byte* to, const std::byte* from, int64_t count) {
        team.ForEach(count, [=](int64_t i) { to[i] = from[i]; });
      };
      copy(inputs + s * (bytes + row_bytes), obs + s * bytes, row_bytes);
      copy(inputs + s * (bytes + row_bytes) + row_bytes, next_obs + s * bytes, bytes);
      team.ForEach(state_size, [&](int64_t i) {
        states[0][s * state_size + i] = states[1][s * state_size + i] =
            recorded[s * length * state_size + i];
      });
    }
  }
};
ROLLPACK_KERNEL(StartSequences);

// DqnLoss along sequences, as in R2D2. A target sums up to n rewards, within its sequence. The
// first `burn_in` steps only warm the memory up, and have no loss, unless the sequence starts an
// episode.
struct SequenceDqnLoss {
  int64_t size;
  int64_t length;
  int64_t burn_in;
  int64_t n;
  float gamma;
  // Each is [size, length + 1, actions].
  const float* q;
  const float* target_q;
  float* q_gradient;
  // Each is [size, length, ...].
  LegalActions next_legal;
  const bool* valid;
  const int64_t* action;
  const float* reward;
  const bool* terminated;
  const float* recorded_state;
  int64_t state_size;
  // Each is [size].
  const float* weight;
  float* priority;        // Receives 0.9 of the largest absolute error, plus 0.1 of their mean.
  Team::Range sequences;  // Those to differentiate now.
  float* terms;

  ROLLPACK_HOST_DEVICE void operator()(const Team& team) const {
    const double counted = team.Sum(size, [&](int64_t s) {
      const Team::Range steps = TrainedSteps(s);
      return static_cast<double>(steps.end - steps.begin);
    });
    const auto share = static_cast<float>(1 / Max(counted, 1.0));
    const int32_t actions = next_legal.actions;
    Terms<3> sums;
    team.Split(sequences.end - sequences.begin, [&](int64_t i) {
      const int64_t s = sequences.begin + i;
      const int64_t first = s * (length + 1) * actions;
      for (int64_t at = 0; at < (length + 1) * actions; ++at) q_gradient[first + at] = 0;
      const Team::Range steps = TrainedSteps(s);
      float largest = 0;
      float total = 0;
      for (int64_t t = steps.begin; t < steps.end; ++t) {
        const int64_t taken = first + t * actions + action[s * length + t];
        const float error = q[taken] - Target(s, t, Min(t + n, steps.end));
        sums.Add({{weight[s] * Huber(error), fabsf(error), q[taken]}}, share);
        q_gradient[taken] = share * weight[s] * Clamp(error, -1.0F, 1.0F);
        largest = Max(largest, fabsf(error));
        total += fabsf(error) / static_cast<float>(steps.end - steps.begin);
      }
      priority[s] = total < INFINITY ? 0.9F * largest + 0.1F * total : 0;
    });
    sums.AddTo(terms, team);
  }

 private:
  ROLLPACK_HOST_DEVICE Team::Range TrainedSteps(int64_t s) const {
    int64_t end = 0;
    while (end < length && valid[s * length + end]) ++end;
    // Only an episode's first step has a state of zeros.
    const float* const state = recorded_state + s * length * state_size;
    int64_t zeros = 0;
    while (zeros < state_size && state[zeros] == 0) ++zeros;
    return {zeros == state_size ? 0 : Min(burn_in, end), end};
  }

  // The return of the steps from `begin` to `end`, and the value of where they lead.
  ROLLPACK_HOST_DEVICE float Target(int64_t s, int64_t begin, int64_t end) const {
    const int64_t last = s * length + end - 1;
    const int64_t next = (s * (length + 1) + end) * next_legal.actions;
    float value = terminated[last] ? 0 : target_q[next + next_legal.InRow(last).Best(q + next)];
    for (int64_t step = last; step >= s * length + begin; --step)
      value = reward[step] + gamma * value;
    return value;
  }
};
ROLLPACK_KERNEL(SequenceDqnLoss);

}  // namespace rollpack

#endif  // ROLLPACK_LEARNER_ALGORITHMS_DQN_H_
