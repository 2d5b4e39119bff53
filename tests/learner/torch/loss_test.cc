// Expected values are worked out by hand from the definitions.

#include <cmath>
#include <numbers>

#include <ATen/ops/tensor.h>
#include <torch/csrc/autograd/autograd.h>

#include "learner/network.h"
#include "learner/ppo_loss.h"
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

  Targets Solve(double gamma, double lambda) const {
    const auto row = [&](const List& list) {
      return Of(list.empty() ? List(value.size()) : list).unsqueeze(0);
    };
    return VTrace({row(value), row(next_value), row(reward), row(terminated).ne(0),
                   row(truncated).ne(0), row(log_ratio), row(invalid).eq(0)},
                  gamma, lambda);
  }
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

TEST(Standardize, CountsOnlyWeightedSteps) {
  ExpectNear(Standardize(Of({1, 100, 5}), Of({1, 0, 1})), {-1, 0, 1});
  ExpectNear(Standardize(Of({1, 2}), Of({0, 0})), {0, 0});
}

TEST(PpoLoss, MaskedActionsHaveNoProbabilityEntropyOrGradient) {
  const at::Tensor logits = Of({3, 3, 3, 3}).unsqueeze(0).requires_grad_();
  const at::Tensor log_probs = MaskedLogSoftmax(logits, Of({1, 0, 1, 0}).ne(0).unsqueeze(0));
  EXPECT_TRUE(log_probs.exp().equal(Of({0.5, 0, 0.5, 0}).unsqueeze(0)));
  const PpoLoss loss = ComputePpoLoss(
      log_probs, Of({0}), {Of({2}).to(at::kLong), Of({-kLn2}), Of({1}), Of({0}), Of({1})}, {});
  ExpectNear(loss.terms, {-1, 0, kLn2, 0, 0});
  ExpectNear(torch::autograd::grad({loss.total}, {logits})[0], {0.5, 0, -0.5, 0});
}

// Ratios 2, 2, 1/2 and 1/2 meet advantages 1, -1, 1 and -1; a fifth step has weight 0.
TEST(PpoLoss, ClipsOnlyWhereThatIsPessimistic) {
  const at::Tensor log_probs = Of(List(10, -kLn2)).view({5, 2}).requires_grad_();
  const PpoSteps steps = {Of(List(5)).to(at::kLong), Of({-2 * kLn2, -2 * kLn2, 0, 0, -500}),
                          Of({1, -1, 1, -1, 9}), Of({1, 1, 1, 3, 9}), Of({1, 1, 1, 1, 0})};
  const PpoLoss loss = ComputePpoLoss(log_probs, Of(List(5)), steps,
                                      {.clip = 0.2, .entropy_weight = 0, .value_weight = 2});
  const float policy_loss = (-1.2F + 2 - 0.5F + 0.8F) / 4;
  ExpectNear(loss.terms, {policy_loss, 1.5, kLn2, 0.25, 1});
  ExpectNear(loss.total, {policy_loss + 3});
  ExpectNear(torch::autograd::grad({loss.total}, {log_probs})[0].select(1, 0),
             {0, 0.5, -0.125, 0, 0});
}

TEST(Network, StartsOrthogonalWithItsLayersGain) {
  const Model model = Model::Mlp("policy", {"obs", {2}}, {.hidden = {3}}, 2, 0.5);
  const at::Tensor weights = Of(List(model.size(), 7));
  InitializeWeights(model, 1, weights);
  const std::vector<at::Tensor> parameters = Network(model, weights, false).parameters();
  ExpectNear(parameters[0].t().mm(parameters[0]), {2, 0, 0, 2});
  ExpectNear(parameters[1], {0, 0, 0});
  ExpectNear(parameters[2].mm(parameters[2].t()), {0.25, 0, 0, 0.25});
}

}  // namespace
}  // namespace rollpack
