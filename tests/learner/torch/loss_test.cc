// Expected values are worked out by hand from the definitions.

#include <cmath>
#include <fstream>
#include <numbers>

#include <ATen/ops/tensor.h>
#include <nlohmann/json.hpp>
#include <torch/csrc/autograd/autograd.h>

#include "learner/dqn.h"
#include "learner/network.h"
#include "learner/ppo_loss.h"
#include "learner/regret.h"
#include "tests/support/checks.h"

namespace rollpack {
namespace {

using List = std::vector<float>;
constexpr float kLn2 = std::numbers::ln2_v<float>;

at::Tensor Of(const List& values) { return at::tensor(values); }

void ExpectNear(const at::Tensor& tensor, const List& expected) {
  const at::Tensor flat = tensor.detach().contiguous();
  EXPECT_THAT(List(flat.data_ptr<float>(), flat.data_ptr<float>() + flat.numel()),
              testing::Pointwise(testing::FloatNear(1e-5), expected));
}

// One rollout. Lists that are left out mean no episode ends, on-policy, and all valid.
struct Rollout {
  List value, next_value, reward, terminated = {}, truncated = {}, log_ratio = {}, invalid = {};

  Rollouts Tensors() const {
    const auto row = [&](const List& list) {
      return Of(list.empty() ? List(value.size()) : list).unsqueeze(0);
    };
    return {row(value),           row(next_value), row(reward),       row(terminated).ne(0),
            row(truncated).ne(0), row(log_ratio),  row(invalid).eq(0)};
  }
  Targets Solve(double gamma, double lambda) const { return VTrace(Tensors(), gamma, lambda); }
};

TEST(VTrace, TruncatedEpisodeBootstrapsFromFinalObservation) {
  Rollout rollout = {
      .value = {3, 100}, .next_value = {10, 0}, .reward = {1, 0}, .truncated = {1, 0}};
  ExpectNear(rollout.Solve(0.9, 1).value, {10, 0});
  rollout.terminated = {1, 0};
  ExpectNear(rollout.Solve(0.9, 1).value, {1, 0});
}

TEST(VTrace, TheNextEpisodesValueDoesNotLeakAcrossACut) {
  const Rollout rollout = {{1, 1, 100}, {1, 1, 100}, {0, 0, 5}, {}, {0, 1, 0}};
  ExpectNear(rollout.Solve(1, 1).advantage, {0, 0, 5});
}

TEST(VTrace, ARewardOnTheLastStepIsLearnedOnce) {
  const Targets targets = Rollout{{0, 0, 0}, {0, 0, 0}, {0, 0, 8}}.Solve(0.5, 1);
  ExpectNear(targets.value, {2, 4, 8});
  ExpectNear(targets.advantage, {2, 4, 8});
}

// The errors are 1, 1.5 and 2, and gamma * lambda is 1/4.
TEST(VTrace, IsGaeOnPolicyAndClipsRatiosAtOne) {
  Rollout rollout = {{1, 2, 3}, {2, 3, 4}, {1, 2, 3}};
  ExpectNear(rollout.Solve(0.5, 0.5).advantage, {1.5, 2, 2});
  ExpectNear(rollout.Solve(0.5, 0.5).value, {2.5, 4, 5});
  rollout.log_ratio = {kLn2, -kLn2, -kLn2};
  ExpectNear(rollout.Solve(0.5, 0.5).advantage, {1.21875, 1.75, 2});
  ExpectNear(rollout.Solve(0.5, 0.5).value, {2.21875, 2.875, 4});
}

TEST(VTrace, AStepThatIsLeftOutEndsTheTraceWhateverItHolds) {
  const Rollout rollout = {{1, NAN, 3}, {2, NAN, 4}, {1, NAN, 3}, {}, {}, {0, NAN, 0}, {0, 1, 0}};
  ExpectNear(rollout.Solve(0.5, 0.5).advantage, {1, 0, 2});
  ExpectNear(rollout.Solve(0.5, 0.5).value, {2, 0, 5});
}

// The second player wins 4 with the third move, which the first player's two led up to.
TEST(VTrace, AGainForTheOtherPlayerIsALoss) {
  Rollouts game = Rollout{{0, 0, 1}, {0, 1, 9}, {0, 0, 4}, {0, 0, 1}}.Tensors();
  game.sign = Of({1, -1, -1}).unsqueeze(0);
  ExpectNear(VTrace(game, 1, 1).value, {-4, -4, 4});
  ExpectNear(VTrace(game, 1, 0).value, {0, -1, 4});
}

TEST(RunningReturn, StartsAnewWithEachEpisode) {
  const Rollout rollout = {List(4), List(4), {4, 2, 8, 1}, {}, {0, 1, 0, 0}};
  ExpectNear(RunningReturn(rollout.Tensors(), 0.5), {4, 4, 8, 5});
}

// Means 1 and -1, deviations 1 and 2, and an action two deviations out in both.
TEST(Score, OfAGaussianSumsOverItsValues) {
  const Scores scores =
      Score(Model::Head::kGaussian, Of({1, -1, 0, kLn2}).unsqueeze(0), {}, Of({3, 3}).unsqueeze(0));
  ExpectNear(scores.log_prob, {-6.5310242});  // -4 - log 2 - log(2 pi)
  ExpectNear(scores.entropy, {3.5310242});    // 1 + log 2 + log(2 pi)
}

TEST(Explore, SpreadsOverTheLegalActionsAlone) {
  ExpectNear(Explore(Of({1, 0, 0}), Of({1, 0, 1}).ne(0), Of({0.5})), {0.75, 0, 0.25});
  ExpectNear(Explore(Of({1, 0}), {}, Of({0.5})), {0.75, 0.25});
}

// First step: the online network likes action 0, which is illegal, and then 2, which the target
// network values at 10 and not at its own best of 50. So the target is 1 + 0.5 * 10 and the error
// -4. The second has ended, and its error is 0.5.
TEST(DqnLoss, OneNetworkChoosesAmongLegalActionsAndTheOtherValues) {
  const at::Tensor q = Of({9, 2, 9, 3.5, 9, 9}).view({2, 3}).requires_grad_();
  const DqnLoss loss = ComputeDqnLoss({.q = q,
                                       .next_q = Of({7, 1, 2, 0, 0, 0}).view({2, 3}),
                                       .next_target_q = Of({30, 50, 10, 99, 99, 99}).view({2, 3}),
                                       .next_mask = Of({0, 1, 1, 0, 0, 0}).view({2, 3}).ne(0),
                                       .action = Of({1, 0}).to(at::kLong),
                                       .reward = Of({1, 3}),
                                       .discount = Of({0.5, 0}),
                                       .share = Of({0.25, 0.5})});
  ExpectNear(loss.errors, {4, 0.5});
  ExpectNear(loss.total, {0.25 * 3.5 + 0.5 * 0.125});
  ExpectNear(torch::autograd::grad({loss.total}, {q})[0], {0, -0.25, 0, 0.25, 0, 0});
}

// One episode of two moves and a step of padding, with epsilon 1/2.
//   First player:  pi = (3/4, 1/4), mu = (5/8, 3/8), Q = (1, -1). It takes action 0.
//   Second player: pi = (1/2, 1/2) = mu, Q = (2, 0). It takes action 1, and wins 3.
// The second's estimate is (2, 6), worth 4, so its regrets are (-2, 2), and w = 6/5.
// The first's y is -4, so its estimate is (-7, -1), worth -11/2, and its regrets (-3/2, 9/2).
struct TwoMoves {
  at::Tensor logits = Of({std::log(3.0F), 0, 0, 0, NAN, NAN}).view({1, 3, 2}).requires_grad_();
  at::Tensor q = Of({1, -1, 2, 0, NAN, NAN}).view({1, 3, 2}).requires_grad_();
  List player = {0, 1, 0};

  RegretLoss Loss(float entropy_weight, double floor = -6) const {
    const auto row = [](const List& list) { return Of(list).unsqueeze(0); };
    return ComputeRegretLoss({logits, q, Of({1, 1, 1, 1, 0, 0}).view({1, 3, 2}).ne(0),
                              row({0, 1, 0}).to(at::kLong), row({std::log(0.625F), -kLn2, NAN}),
                              row({0, 3, NAN}), row(player).to(at::kByte), row({1, 1, 0}).ne(0)},
                             Of({entropy_weight})[0], 1, {.epsilon = 0.5, .floor = floor});
  }
  // Times the sum of w.
  at::Tensor PolicyGradient(float entropy_weight, double floor = -6, double weights = 2.2) const {
    return torch::autograd::grad({Loss(entropy_weight, floor).policy}, {logits})[0].mul(weights);
  }
};

TEST(RegretLoss, PushesEachActionByItsRegretAndIgnoresPadding) {
  const TwoMoves game;
  // F = w mu regret is (-15/16, 27/16) and (-6/5, 6/5). The gradient is pi sum(F) - F.
  ExpectNear(game.PolicyGradient(0), {1.5, -1.5, 1.2, -1.2, 0, 0});
  const RegretLoss loss = game.Loss(0);
  ExpectNear(loss.critic, {(25 + 9) / 4.0});
  ExpectNear(torch::autograd::grad({loss.critic}, {game.q})[0], {2.5, 0, 0, -1.5, 0, 0});
  ExpectNear(loss.entropy, {(0.5623351F + kLn2) / 2});
}

TEST(RegretLoss, EntropyFavoursTheRarerActionAndTheFloorSparesIt) {
  // A weight of 1 / log 3 adds (-1/4, 3/4) to the first player's regrets.
  ExpectNear(TwoMoves().PolicyGradient(1 / std::log(3.0F)), {1.75, -1.75, 1.2, -1.2, 0, 0});
  // Only the second player's action 0 is both below the floor and pushed down.
  ExpectNear(TwoMoves().PolicyGradient(0, -0.5), {1.5, -1.5, 0.6, -0.6, 0, 0});
}

// With the same mover twice, y is +4, the estimate (29/5, -1), the regrets (17/10, -51/10), and
// w 1.
TEST(RegretLoss, APlayersOwnLaterMoveIsNotNegatedOrWeighted) {
  ExpectNear(TwoMoves{.player = {1, 1, 0}}.PolicyGradient(0, -6, 2), {-1.7, 1.7, 1, -1, 0, 0});
}

TEST(Network, KeepsTheMeanAndVarianceOfAllItHasObserved) {
  const Model model = Must(Model::Create("policy", {"obs", {1}}, {.hidden = {}}, 1, 1, true));
  const at::Tensor weights = Of(List(model.size()));
  InitializeWeights(model, 1, weights);
  const Network network(model, weights, true);
  network.Observe(Of({5}), Of({0}));
  ExpectNear(weights.narrow(0, 0, 3), {0, 1, 0});
  network.Observe(Of({1, 100, 3}), Of({1, 0, 1}));
  network.Observe(Of({5, 11}), Of({1, 1}));
  ExpectNear(weights.narrow(0, 0, 3), {5, 14, 4});
  ExpectNear(network.Features(Of({5 + std::sqrt(56.0F), 1e6})), {2, 10});
}

// The sizes that the two papers' networks have on Atari's frames, with 512 features and 6 actions.
TEST(Model, TheImageStacksHaveTheirKnownSizes) {
  const auto create = [](const char* type, const Field& input) {
    return Model::Create("policy", input, {.hidden = {512}, .type = type}, 6, 1);
  };
  const Field atari = {"obs", {4, 84, 84}, DType::kUint8};
  EXPECT_EQ(Must(create("nature", atari)).size(), 8224 + 32832 + 36928 + 3137 * 512 + 513 * 6);
  EXPECT_EQ(Must(create("impala", atari)).size(),
            592 + 4 * 2320 + 4640 + 9 * 9248 + (32 * 11 * 11 + 1) * 512 + 513 * 6);
  EXPECT_TRUE(Fails(create("nature", {"obs", {84, 84, 4}, DType::kUint8}), "at least 36 by 36"));
  EXPECT_TRUE(Fails(create("impala", {"obs", {4}}), "but obs is float32[4]"));
}

// The expected outputs are those of rollpack.load_policy's modules, which tests/python holds to
// them.
TEST(Network, TheImageStacksComputeWhatPyTorchsModulesDo) {
  const auto golden = nlohmann::json::parse(std::ifstream(ROLLPACK_GOLDEN "/image-outputs.json"));
  for (const char* stack : {"nature", "impala"}) {
    const Model model =
        Must(Model::Create("policy", {"obs", {2, 40, 40}, DType::kUint8},
                           {.hidden = {64}, .activation = "relu", .type = stack}, 3, 1));
    List weights(model.size());
    for (int64_t i = 0; i < model.size(); ++i)
      weights[i] = static_cast<float>(i * i % 101 - 50) / 600;
    List image(3200);
    for (size_t i = 0; i < image.size(); ++i) image[i] = static_cast<float>(i * 7 % 256);
    ExpectNear(Network(model, Of(weights), false).Forward(Of(image).view({1, 2, 40, 40})),
               golden.at(stack));
  }
}

TEST(Standardize, CountsOnlyWeightedSteps) {
  ExpectNear(Standardize(Of({1, 100, 5}), Of({1, 0, 1})), {-1, 0, 1});
  ExpectNear(Standardize(Of({1, 2}), Of({0, 0})), {0, 0});
}

TEST(PpoLoss, MaskedActionsHaveNoProbabilityEntropyOrGradient) {
  const at::Tensor logits = Of({3, 3, 3, 3}).unsqueeze(0).requires_grad_();
  const at::Tensor log_probs = MaskedLogSoftmax(logits, Of({1, 0, 1, 0}).ne(0).unsqueeze(0));
  EXPECT_TRUE(log_probs.exp().equal(Of({0.5, 0, 0.5, 0}).unsqueeze(0)));
  const Scores scores = Score(Model::Head::kSoftmax, logits, Of({1, 0, 1, 0}).ne(0).unsqueeze(0),
                              Of({2}).to(at::kLong));
  const PpoLoss loss =
      ComputePpoLoss(scores, Of({0}), {Of({-kLn2}), Of({1}), Of({0}), Of({1})}, {});
  ExpectNear(loss.terms, {-1, 0, kLn2, 0, 0});
  ExpectNear(torch::autograd::grad({loss.total}, {logits})[0], {0.5, 0, -0.5, 0});
}

// Ratios 2, 2, 1/2 and 1/2 meet advantages 1, -1, 1 and -1; a fifth step has weight 0.
TEST(PpoLoss, ClipsOnlyWhereThatIsPessimistic) {
  const at::Tensor log_probs = Of(List(5, -kLn2)).requires_grad_();
  const PpoSteps steps = {Of({-2 * kLn2, -2 * kLn2, 0, 0, -500}), Of({1, -1, 1, -1, 9}),
                          Of({1, 1, 1, 3, 9}), Of({0.25, 0.25, 0.25, 0.25, 0})};
  const PpoLoss loss = ComputePpoLoss({log_probs, Of(List(5, kLn2))}, Of(List(5)), steps,
                                      {.clip = 0.2, .entropy_weight = 0, .value_weight = 2});
  const float policy_loss = (-1.2F + 2 - 0.5F + 0.8F) / 4;
  ExpectNear(loss.terms, {policy_loss, 1.5, kLn2, 0.25, 1});
  ExpectNear(loss.total, {policy_loss + 3});
  ExpectNear(torch::autograd::grad({loss.total}, {log_probs})[0], {0, 0.5, -0.125, 0, 0});
}

TEST(Network, StartsOrthogonalWithItsLayersGain) {
  const Model model = Must(Model::Create("policy", {"obs", {2}}, {.hidden = {3}}, 2, 0.5));
  const at::Tensor weights = Of(List(model.size(), 7));
  InitializeWeights(model, 1, weights);
  const std::vector<at::Tensor> parameters = Network(model, weights, false).parameters();
  ExpectNear(parameters[0].t().mm(parameters[0]), {2, 0, 0, 2});
  ExpectNear(parameters[1], {0, 0, 0});
  ExpectNear(parameters[2].mm(parameters[2].t()), {0.25, 0, 0, 0.25});
}

}  // namespace
}  // namespace rollpack
