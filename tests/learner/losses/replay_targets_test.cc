// The targets of SAC and of DQN with memory, on examples that are worked by hand.

#include <array>

#include "learner/algorithms/dqn.h"
#include "learner/algorithms/sac.h"
#include "tests/support/checks.h"

namespace rollpack {
namespace {

using TwoRows = std::array<float, 2>;

TEST(SacCriticLoss, TheTargetTakesTheLowerCriticLessTheTemperatureTimesTheLogProbability) {
  const float log_factor = 0;
  std::array<float, SacBatch::kTerms> terms = {};
  const TwoRows reward = {1, 2};
  const TwoRows discount = {0.5, 0};
  const TwoRows log_prob = {-2, 9};
  const std::array<TwoRows, 2> next_q = {{{10, 9}, {6, 9}}};
  const std::array<TwoRows, 2> q = {{{4, 2}, {7, 0}}};
  std::array<TwoRows, 2> gradient = {};
  SacCriticLoss{{2, {0, 2}, 0, 1, /*initial_temperature=*/1, &log_factor, terms.data()},
                reward.data(),
                discount.data(),
                log_prob.data(),
                {next_q[0].data(), next_q[1].data()},
                {q[0].data(), q[1].data()},
                {gradient[0].data(), gradient[1].data()}}(Team());
  // The targets are 1 + (6 + 2) / 2 = 5, and 2.
  EXPECT_EQ(gradient, (std::array<TwoRows, 2>{{{-0.5, 0}, {1, -1}}}));
}

// One sequence of 4 steps, of which 3 are real, with 2 actions.
std::array<float, 10> SequenceGradient(float first_state, bool terminates) {
  const std::array<float, 10> q = {0, 0, 0, 0, 0, 1, 1, 0, 0, 0};
  const std::array<float, 10> target_q = {9, 9, 9, 9, 9, 0.4, 0.8, 9, 9, 9};
  const std::array valid = {true, true, true, false};
  const std::array terminated = {false, false, terminates, false};
  const std::array<int64_t, 4> action = {};
  const std::array<float, 4> reward = {0.1, 0.2, 0.4, 9};
  const std::array<float, 4> state = {first_state, 1, 1, 1};
  const float weight = 1;
  float priority = 0;
  std::array<float, 3> terms = {};
  std::array<float, 10> gradient = {};
  SequenceDqnLoss{1,
                  4,
                  /*burn_in=*/1,
                  /*n=*/2,
                  /*gamma=*/0.5,
                  q.data(),
                  target_q.data(),
                  gradient.data(),
                  {nullptr, 2},
                  valid.data(),
                  action.data(),
                  reward.data(),
                  terminated.data(),
                  state.data(),
                  1,
                  &weight,
                  &priority,
                  {0, 1},
                  terms.data()}(Team());
  return gradient;
}

TEST(SequenceDqnLoss, BurnInHasNoLossUnlessTheEpisodeStartsThere) {
  const auto near = [](const std::array<float, 10>& expected) {
    return testing::Pointwise(testing::FloatNear(1e-6), expected);
  };
  // Steps 1 and 2 have the targets 0.2 + 0.2 + 0.8 / 4, and 0.4 + 0.8 / 2.
  EXPECT_THAT(SequenceGradient(1, false), near({0, 0, -0.6 / 2, 0, -0.8 / 2}));
  // Step 0 has 0.1 + 0.1 + 0.4 / 4, and the others no longer bootstrap.
  EXPECT_THAT(SequenceGradient(0, true), near({-0.3 / 3, 0, -0.4 / 3, 0, -0.4 / 3}));
}

}  // namespace
}  // namespace rollpack
