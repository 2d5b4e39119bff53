// Expected values are worked out by hand from the definitions.

#include <cmath>
#include <numbers>
#include <numeric>
#include <set>

#include "learner/algorithms/dqn.h"
#include "learner/algorithms/ppo.h"
#include "learner/algorithms/regret.h"
#include "learner/losses/minibatches.h"
#include "learner/losses/returns.h"
#include "tests/learner/standardize.h"
#include "tests/support/checks.h"

namespace rollpack {
namespace {

using List = std::vector<float>;
using Flags = std::array<bool, 8>;
constexpr float kLn2 = std::numbers::ln2_v<float>;

void ExpectNear(const List& got, const List& expected) {
  EXPECT_THAT(got, testing::Pointwise(testing::FloatNear(1e-5), expected));
}

struct Targets {
  List value;
  List advantage;
};

// One rollout. Lists that are left out mean no episode ends, on-policy, and all used.
struct OneRollout {
  List value, next_value, reward;
  Flags terminated = {}, truncated = {};
  List log_ratio = List(8), used = List(8, 1);
  std::vector<uint8_t> player = std::vector<uint8_t>(9);  // Of each step, and then of the next.

  Rollouts View() const {
    return {1,
            std::ssize(value),
            used.data(),
            reward.data(),
            terminated.data(),
            truncated.data(),
            player.data(),
            player.data() + 1};
  }

  Targets Solve(float gamma, float lambda) const {
    std::vector<int32_t> steps(value.size());
    std::vector<int32_t> positions(value.size());
    int32_t count = 0;
    ListBootstrapSteps{View(), steps.data(), &count, positions.data()}(Team());
    List bootstrap;
    for (const int32_t step : std::span(steps).first(count)) bootstrap.push_back(next_value[step]);
    List ratio;
    for (const float each : log_ratio) ratio.push_back(std::exp(std::min(each, 0.0F)));
    Targets targets = {value, value};
    VTrace{View(),
           gamma,
           lambda,
           value.data(),
           ratio.data(),
           bootstrap.data(),
           positions.data(),
           targets.value.data(),
           targets.advantage.data()}(Team());
    return targets;
  }
};

TEST(VTrace, TruncatedEpisodeBootstrapsFromFinalObservation) {
  OneRollout rollout = {
      .value = {3, 100}, .next_value = {10, 0}, .reward = {1, 0}, .truncated = {true}};
  ExpectNear(rollout.Solve(0.9F, 1).value, {10, 0});
  rollout.terminated = {true};
  ExpectNear(rollout.Solve(0.9F, 1).value, {1, 0});
}

TEST(VTrace, TheNextEpisodesValueDoesNotLeakAcrossACut) {
  const OneRollout rollout = {{1, 1, 100}, {1, 1, 100}, {0, 0, 5}, {}, {false, true}};
  ExpectNear(rollout.Solve(1, 1).advantage, {0, 0, 5});
}

TEST(VTrace, ARewardOnTheLastStepIsLearnedOnce) {
  const Targets targets = OneRollout{{0, 0, 0}, {0, 0, 0}, {0, 0, 8}}.Solve(0.5, 1);
  ExpectNear(targets.value, {2, 4, 8});
  ExpectNear(targets.advantage, {2, 4, 8});
}

// The errors are 1, 1.5 and 2, and gamma * lambda is 1/4.
TEST(VTrace, IsGaeOnPolicyAndClipsRatiosAtOne) {
  OneRollout rollout = {{1, 2, 3}, {2, 3, 4}, {1, 2, 3}};
  ExpectNear(rollout.Solve(0.5, 0.5).advantage, {1.5, 2, 2});
  ExpectNear(rollout.Solve(0.5, 0.5).value, {2.5, 4, 5});
  rollout.log_ratio = {kLn2, -kLn2, -kLn2};
  ExpectNear(rollout.Solve(0.5, 0.5).advantage, {1.21875, 1.75, 2});
  ExpectNear(rollout.Solve(0.5, 0.5).value, {2.21875, 2.875, 4});
}

TEST(VTrace, AStepThatIsLeftOutEndsTheTraceWhateverItHolds) {
  const OneRollout rollout = {{1, NAN, 3}, {2, NAN, 4}, {1, NAN, 3}, {},
                              {},          {0, NAN, 0}, {1, 0, 1}};
  ExpectNear(rollout.Solve(0.5, 0.5).advantage, {1, 0, 2});
  ExpectNear(rollout.Solve(0.5, 0.5).value, {2, 0, 5});
}

// The second player wins 4 with the third move, which the first player's two led up to.
TEST(VTrace, AGainForTheOtherPlayerIsALoss) {
  OneRollout game = {{0, 0, 1}, {0, 1, 9}, {0, 0, 4}, {false, false, true}};
  game.player = {0, 0, 1, 0};
  ExpectNear(game.Solve(1, 1).value, {-4, -4, 4});
  ExpectNear(game.Solve(1, 0).value, {0, -1, 4});
}

TEST(ListBootstrapSteps, ListsCutsAndLastStepsButNotTerminations) {
  const OneRollout rollout = {List(7),
                              {},
                              {},
                              {false, true, false, true},
                              {false, false, true, true},
                              {},
                              {1, 1, 1, 1, 1, 0, 1}};
  std::vector<int32_t> steps(7);
  std::vector<int32_t> positions(7);
  int32_t count = 0;
  ListBootstrapSteps{rollout.View(), steps.data(), &count, positions.data()}(Team());
  steps.resize(count);
  EXPECT_THAT(steps, testing::ElementsAre(2, 4, 6));
  EXPECT_THAT(positions, testing::ElementsAre(-1, -1, 0, -1, 1, -1, 2));
}

TEST(RunningReturn, StartsAnewWithEachEpisode) {
  const OneRollout rollout = {List(4), List(4), {4, 2, 8, 1}, {}, {false, true}};
  List sums(4);
  RunningReturn{rollout.View(), 0.5, sums.data()}(Team());
  ExpectNear(sums, {4, 4, 8, 5});
}

TEST(Standardize, CountsOnlyUsedSteps) {
  List values = {1, 0, 5};
  StandardizeOnHost(values.data(), List{1, 0, 1}.data(), 3);
  ExpectNear(values, {-1, 0, 1});
  values = {0, 0};
  StandardizeOnHost(values.data(), List{0, 0}.data(), 2);
  ExpectNear(values, {0, 0});
}

TEST(Shuffle, IsAPermutationOfAnySize) {
  for (const uint32_t size : {1, 2, 3, 58, 64, 65, 5000}) {
    const Shuffle order(size, size);
    std::set<uint32_t> seen;
    for (uint32_t i = 0; i < size; ++i) seen.insert(order[i]);
    EXPECT_EQ(seen.size(), size);
    EXPECT_EQ(*seen.rbegin(), size - 1);
  }
}

// Neighbouring steps are the most alike, so they must share a minibatch no more often than any two.
TEST(Shuffle, PutsNeighboursInIndependentMinibatches) {
  const auto chi_squared = [](auto make) {
    constexpr int kSeeds = 6400;
    std::array<int, 64> pairs = {};
    for (int seed = 0; seed < kSeeds; ++seed) {
      const auto order = make(seed);
      ++pairs[order(100) / 256 * 8 + order(101) / 256];
    }
    double sum = 0;
    for (const int count : pairs) sum += std::pow(count - kSeeds / 64.0, 2) / (kSeeds / 64.0);
    return sum;
  };
  constexpr double kOneInAThousand = 103.4;  // With 63 degrees of freedom.
  EXPECT_LT(chi_squared([](int seed) {
              return [order = Shuffle(seed, 2048)](uint32_t i) { return order[i]; };
            }),
            kOneInAThousand);
  EXPECT_GT(
      chi_squared([](int seed) { return [seed](uint32_t i) { return (i + 977 * seed) % 2048; }; }),
      kOneInAThousand);
}

// Means 1 and -1, deviations 1 and 2, and an action two deviations out in both.
TEST(TakenActions, AGaussianSumsOverItsValues) {
  const List action = {3, 3};
  List gradient(4);
  const TakenActions taken = {nullptr, {nullptr, 2}, action.data()};
  taken.Differentiate(0, List{1, -1, 0, kLn2}.data(), gradient.data(), [](ActionScore score) {
    // -4 - log 2 - log(2 pi), and 1 + log 2 + log(2 pi).
    ExpectNear({score.log_prob, score.entropy}, {-6.5310242, 3.5310242});
    return ActionScore{1, 10};
  });
  ExpectNear(gradient, {2, 1, 13, 13});
}

TEST(LegalActions, ExplorationSpreadsOverTheLegalActionsAlone) {
  const Flags mask = {true, false, true};
  const LegalActions legal = {mask.data(), 3};
  const auto explore = [&](int32_t action, float p) {
    return legal.Explore(action, p, legal.Uniform(), 0.5);
  };
  ExpectNear({explore(0, 1), explore(1, 0), explore(2, 0)}, {0.75, 0, 0.25});
  EXPECT_EQ((LegalActions{nullptr, 2}.Uniform()), 0.5);
}

// First step: the online network likes action 0, which is illegal, and then 2, which the target
// network values at 10 and not at its own best of 50. So the target is 1 + 0.5 * 10 and the error
// -4. The second has ended, and its error is 0.5.
TEST(DqnLoss, OneNetworkChoosesAmongLegalActionsAndTheOtherValues) {
  const Flags mask = {false, true, true};
  List gradient(6, NAN);
  List errors(2);
  List terms(3);
  DqnLoss{.size = 2,
          .q = List{9, 2, 9, 3.5, 9, 9}.data(),
          .next_q = List{7, 1, 2, 0, 0, 0}.data(),
          .next_target_q = List{30, 50, 10, 99, 99, 99}.data(),
          .next_legal = {mask.data(), 3},
          .q_gradient = gradient.data(),
          .action = std::vector<int64_t>{1, 0}.data(),
          .reward = List{1, 3}.data(),
          .discount = List{0.5, 0}.data(),
          .weight = List{0.5, 1}.data(),
          .priority = errors.data(),
          .rows = {0, 2},
          .terms = terms.data()}(Team());
  ExpectNear(errors, {4, 0.5});
  ExpectNear(terms, {0.25 * 3.5 + 0.5 * 0.125, 2.25, 2.75});
  ExpectNear(gradient, {0, -0.25, 0, 0.25, 0, 0});
}

// One episode of two moves and a step of padding, with epsilon 1/2.
//   First player:  pi = (3/4, 1/4), mu = (5/8, 3/8), Q = (1, -1). It takes action 0.
//   Second player: pi = (1/2, 1/2) = mu, Q = (2, 0). It takes action 1, and wins 3.
// The second's estimate is (2, 6), worth 4, so its regrets are (-2, 2), and w = 6/5.
// The first's y is -4, so its estimate is (-7, -1), worth -11/2, and its regrets (-3/2, 9/2).
struct TwoMoves {
  std::vector<uint8_t> player = {0, 1, 0};
  List logit_gradient = List(6);
  List q_gradient = List(6);
  List terms = List(3);
  float magnet = 0;

  // Times the sum of w.
  List PolicyGradient(float entropy_weight, float floor = -6, float weights = 2.2F) {
    const Flags mask = {true, true, true, true};
    const BatchLimits limits = {};
    const PackedEpisode packed = {0, 2};
    RegretSums sums = {};
    RegretGradients{1,
                    0.5,
                    floor,
                    magnet,
                    entropy_weight,
                    0,
                    &limits,
                    3,
                    {0, 1},
                    &packed,
                    std::vector<int64_t>{0, 1, 99}.data(),
                    List{std::log(0.625F), -kLn2, NAN}.data(),
                    List{0, 3, NAN}.data(),
                    player.data(),
                    {mask.data(), 2},
                    List{std::log(3.0F), 0, 0, 0, NAN, NAN}.data(),
                    magnet == 0 ? nullptr : List{5, 5, 2, 2, NAN, NAN}.data(),
                    List{1, -1, 2, 0, NAN, NAN}.data(),
                    logit_gradient.data(),
                    q_gradient.data(),
                    &sums}(Team());
    AverageRegretGradients{
        {0, 1}, 1, 2, &packed, &sums, logit_gradient.data(), q_gradient.data(), terms.data()}(
        Team());
    for (float& value : logit_gradient) value *= weights;
    return logit_gradient;
  }
};

TEST(RegretLoss, PushesEachActionByItsRegretAndIgnoresPadding) {
  TwoMoves game;
  // F = w mu regret is (-15/16, 27/16) and (-6/5, 6/5). The gradient is pi sum(F) - F.
  ExpectNear(game.PolicyGradient(0), {1.5, -1.5, 1.2, -1.2, 0, 0});
  ExpectNear(game.q_gradient, {2.5, 0, 0, -1.5, 0, 0});
  ExpectNear({game.terms[1], game.terms[2]}, {(25 + 9) / 4.0, (0.5623351F + kLn2) / 2});
}

TEST(RegretLoss, EntropyFavoursTheRarerActionAndTheFloorSparesIt) {
  // A weight of 1 / log 3 adds (-1/4, 3/4) to the first player's regrets.
  ExpectNear(TwoMoves().PolicyGradient(1 / std::log(3.0F)), {1.75, -1.75, 1.2, -1.2, 0, 0});
  // Only the second player's action 0 is both below the floor and pushed down.
  ExpectNear(TwoMoves().PolicyGradient(0, -0.5), {1.5, -1.5, 0.6, -0.6, 0, 0});
}

TEST(RegretLoss, AUniformMagnetActsAsEntropyDoes) {
  ExpectNear(TwoMoves{.magnet = 1 / std::log(3.0F)}.PolicyGradient(0),
             {1.75, -1.75, 1.2, -1.2, 0, 0});
}

// With the same mover twice, y is +4, the estimate (29/5, -1), the regrets (17/10, -51/10), and
// w 1.
TEST(RegretLoss, APlayersOwnLaterMoveIsNotNegatedOrWeighted) {
  ExpectNear(TwoMoves{.player = {1, 1, 0}}.PolicyGradient(0, -6, 2), {-1.7, 1.7, 1, -1, 0, 0});
}

// Every row has equal logits and a value of 0, and took action 0.
struct PpoRows {
  int32_t actions;
  const bool* mask;
  List behaviour_log_prob, advantage, value_target;
  std::vector<int32_t> steps;
  List gradient = List(actions * steps.size(), NAN);
  List value_gradient = List(steps.size(), NAN);
  List terms = List(5);

  void Run(float value_weight, float entropy_weight) {
    const PpoMinibatch minibatch = {
        std::ssize(steps), steps.data(), {0, std::ssize(steps)}, terms.data()};
    PpoPolicyLoss{minibatch,
                  0.2F,
                  entropy_weight,
                  {std::vector<int64_t>(steps.size()).data(), {mask, actions}, nullptr},
                  behaviour_log_prob.data(),
                  advantage.data(),
                  List(gradient.size(), 3).data(),
                  gradient.data()}(Team());
    PpoValueLoss{minibatch, value_weight, value_target.data(), List(steps.size()).data(),
                 value_gradient.data()}(Team());
  }
};

TEST(PpoLoss, MaskedActionsHaveNoProbabilityEntropyOrGradient) {
  const Flags mask = {true, false, true, false};
  List probs(4);
  const Softmax softmax(List(4, 3).data(), {mask.data(), 4}, probs.data());
  EXPECT_EQ(probs, (List{0.5, 0, 0.5, 0}));
  PpoRows rows = {4, mask.data(), {-kLn2}, {1}, {0}, {0}};
  rows.Run(0.5, 0.01F);
  ExpectNear(rows.terms, {-1, kLn2, 0, 0, 0});
  ExpectNear(rows.gradient, {-0.5, 0, 0.5, 0});
}

// Ratios 2, 2, 1/2 and 1/2 meet advantages 1, -1, 1 and -1; a fifth row does not count.
TEST(PpoLoss, ClipsOnlyWhereThatIsPessimistic) {
  PpoRows rows = {
      2, nullptr, {-2 * kLn2, -2 * kLn2, 0, 0}, {1, -1, 1, -1}, {1, 1, 1, 3}, {0, 1, 2, 3, -1}};
  rows.Run(2, 0);
  ExpectNear(rows.terms, {(-1.2F + 2 - 0.5F + 0.8F) / 4, kLn2, 0.25, 1, 1.5});
  ExpectNear(rows.gradient, {0, 0, 0.25, -0.25, -0.0625, 0.0625, 0, 0, 0, 0});
  ExpectNear(rows.value_gradient, {-0.5, -0.5, -0.5, -1.5, 0});
}

}  // namespace
}  // namespace rollpack
