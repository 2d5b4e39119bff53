// The kernels' targets, terms and gradients, against autograd's on seeded random inputs.

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/TensorOperators.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/ones.h>
#include <ATen/ops/randint.h>
#include <ATen/ops/randn.h>
#include <ATen/ops/stack.h>
#include <ATen/ops/zeros.h>
#include <torch/csrc/autograd/autograd.h>

#include "learner/algorithms/dqn.h"
#include "learner/algorithms/sac.h"
#include "learner/losses/returns.h"
#include "tests/learner/reference/autograd_losses.h"
#include "tests/learner/standardize.h"
#include "tests/support/checks.h"

namespace rollpack {
namespace {

class AgainstAutogradTest : public testing::Test {
 protected:
  static constexpr int64_t kRows = 77;
  static constexpr int32_t kActions = 5;

  at::Tensor Normal(at::IntArrayRef shape) { return at::randn(shape, generator_); }
  at::Tensor Below(int64_t bound, at::IntArrayRef shape) {
    return at::randint(bound, shape, generator_, at::kLong);
  }
  // A random mask that allows `action`.
  at::Tensor MaskFor(const at::Tensor& action) {
    std::vector<int64_t> shape = action.sizes().vec();
    shape.push_back(kActions);
    return Below(3, shape).ne(0).scatter(-1, action.unsqueeze(-1), true);
  }

  static float* Data(const at::Tensor& tensor) { return tensor.data_ptr<float>(); }
  static void ExpectSame(const at::Tensor& got, const at::Tensor& expected) {
    EXPECT_GT(expected.abs().max().item<float>(), 0);
    EXPECT_LT(((got - expected).abs().max() / expected.abs().max()).item<float>(), 2e-5);
  }

 private:
  at::Generator generator_ = at::detail::createCPUGenerator(0);
};

TEST_F(AgainstAutogradTest, VTraceAndStandardizing) {
  const std::vector<int64_t> shape = {11, 7};
  const at::Tensor player = Below(2, shape).to(at::kByte);
  const at::Tensor next_player = Below(2, shape).to(at::kByte);
  const reference::Rollouts given = {
      Normal(shape),         Normal(shape),
      Normal(shape),         Below(6, shape).eq(0),
      Below(6, shape).eq(0), Normal(shape),
      Below(5, shape).ne(0), 2 * player.eq(next_player).to(at::kFloat) - 1};
  const reference::Targets expected = reference::VTrace(given, 0.9, 0.8);

  const at::Tensor used = given.valid.to(at::kFloat);
  const at::Tensor ratio = given.log_ratio.clamp_max(0).exp();
  const at::Tensor positions = at::ones(kRows).cumsum(0).sub(1).to(at::kInt);
  const at::Tensor target = at::zeros(shape);
  const at::Tensor advantage = at::zeros(shape);
  VTrace{{11, 7, Data(used), Data(given.reward), given.terminated.data_ptr<bool>(),
          given.truncated.data_ptr<bool>(), player.data_ptr<uint8_t>(),
          next_player.data_ptr<uint8_t>()},
         0.9F,
         0.8F,
         Data(given.value),
         Data(ratio),
         Data(given.next_value),
         positions.data_ptr<int32_t>(),
         Data(target),
         Data(advantage)}(Team());
  ExpectSame(target, expected.value);
  ExpectSame(advantage, expected.advantage);
  StandardizeOnHost(Data(advantage), Data(used), kRows);
  ExpectSame(advantage, reference::Standardize(expected.advantage, used));
}

TEST_F(AgainstAutogradTest, PpoWithEachKindOfPolicy) {
  for (const Model::Head head : {Model::Head::kSoftmax, Model::Head::kGaussian}) {
    const bool discrete = head == Model::Head::kSoftmax;
    const at::Tensor action = discrete ? Below(kActions, {kRows}) : Normal({kRows, kActions});
    const at::Tensor mask = discrete ? MaskFor(action) : at::Tensor();
    const at::Tensor outputs =
        Normal({kRows, discrete ? kActions : 2 * kActions}).div(2).requires_grad_();
    const at::Tensor value = Normal({kRows}).requires_grad_();
    const at::Tensor counts = Below(5, {kRows}).ne(0);
    const reference::ActionScores scores = reference::ScoreActions(head, outputs, mask, action);
    const reference::PpoSteps steps = {scores.log_prob.detach() + Normal({kRows}) / 4,
                                       Normal({kRows}), Normal({kRows}), counts / counts.sum()};
    const auto [total, expected_terms] = reference::ComputePpoLoss(
        scores, value, steps, {.clip = 0.2, .entropy_weight = 0.3, .value_weight = 0.7});
    const std::vector<at::Tensor> expected = torch::autograd::grad({total}, {outputs, value});

    const at::Tensor indices = (at::ones(kRows).cumsum(0) * counts - 1).to(at::kInt);
    const at::Tensor output_gradient = Normal(outputs.sizes());
    const at::Tensor value_gradient = Normal({kRows});
    const at::Tensor terms = at::zeros(5);
    const TakenActions taken =
        discrete
            ? TakenActions{action.data_ptr<int64_t>(), {mask.data_ptr<bool>(), kActions}, nullptr}
            : TakenActions{nullptr, {nullptr, kActions}, Data(action)};
    for (const Team::Range rows : {Team::Range{0, 30}, {30, kRows}}) {
      const PpoMinibatch minibatch = {kRows, indices.data_ptr<int32_t>(), rows, Data(terms)};
      PpoPolicyLoss{minibatch,
                    0.2F,
                    0.3F,
                    taken,
                    Data(steps.behaviour_log_prob),
                    Data(steps.advantage),
                    Data(outputs),
                    Data(output_gradient)}(Team());
      PpoValueLoss{minibatch, 0.7F, Data(steps.value_target), Data(value),
                   Data(value_gradient)}(Team());
    }
    ExpectSame(terms, expected_terms);
    ExpectSame(output_gradient, expected[0]);
    ExpectSame(value_gradient, expected[1]);
  }
}

TEST_F(AgainstAutogradTest, Dqn) {
  const std::vector<int64_t> shape = {kRows, kActions};
  const at::Tensor weight = Normal({kRows}).abs();
  const reference::DqnSteps steps = {Normal(shape).requires_grad_(),
                                     Normal(shape),
                                     Normal(shape),
                                     MaskFor(Below(kActions, {kRows})),
                                     Below(kActions, {kRows}),
                                     Normal({kRows}),
                                     Below(3, {kRows}) / 2,
                                     weight / kRows};
  const reference::DqnLoss expected = reference::ComputeDqnLoss(steps);

  const at::Tensor gradient = Normal(shape);
  const at::Tensor priorities = at::zeros(kRows);
  const at::Tensor terms = at::zeros(3);
  DqnLoss{kRows,
          Data(steps.q),
          Data(steps.next_q),
          Data(steps.next_target_q),
          {steps.next_mask.data_ptr<bool>(), kActions},
          Data(gradient),
          steps.action.data_ptr<int64_t>(),
          Data(steps.reward),
          Data(steps.discount),
          Data(weight),
          Data(priorities),
          {0, kRows},
          Data(terms)}(Team());
  ExpectSame(terms, at::stack({expected.total, expected.errors.mean(), expected.taken.mean()}));
  ExpectSame(priorities, expected.errors);
  ExpectSame(gradient, torch::autograd::grad({expected.total}, {steps.q})[0]);
}

TEST_F(AgainstAutogradTest, Regret) {
  const std::vector<int64_t> shape = {11, 7};
  const at::Tensor action = Below(kActions, shape);
  const reference::RegretEpisodes given = {Normal({11, 7, kActions}).requires_grad_(),
                                           Normal({11, 7, kActions}).requires_grad_(),
                                           MaskFor(action),
                                           action,
                                           -Normal(shape).abs(),
                                           Normal(shape),
                                           Below(2, shape).to(at::kByte),
                                           at::ones(shape).cumsum(1) <= Below(8, {11, 1}),
                                           Normal({11, 7, kActions})};
  // Half way from 0.8 to 0.2, the entropy's weight is 0.4.
  const auto [policy, critic, entropy] = reference::ComputeRegretLoss(
      given, at::ones({}) * 0.4, 0.9, {.epsilon = 0.25, .floor = -2, .magnet = 0.3});
  const std::vector<at::Tensor> expected =
      torch::autograd::grad({policy + critic}, {given.logits, given.q});

  const at::Tensor used = given.valid.to(at::kFloat);
  std::vector<PackedEpisode> packed(11);
  std::vector<int32_t> sources(11 * 7);
  int32_t rows = 0;
  PackEpisodes{{0, 11}, 7, Data(used), packed.data(), sources.data(), &rows}(Team());
  const auto pack = [&](const at::Tensor& padded) { return padded.detach().index({given.valid}); };
  const at::Tensor logit_gradient = Normal({rows, kActions});
  const at::Tensor q_gradient = Normal({rows, kActions});
  const at::Tensor terms = at::zeros(3);
  const BatchLimits limits = {0, 0, 0, 0.5F};
  std::vector<RegretSums> sums(11);
  RegretGradients{0.9F,
                  0.25F,
                  -2,
                  0.3F,
                  0.8F,
                  std::log(0.25F),
                  &limits,
                  7,
                  {0, 11},
                  packed.data(),
                  action.data_ptr<int64_t>(),
                  Data(given.behaviour_log_prob),
                  Data(given.reward),
                  given.player.data_ptr<uint8_t>(),
                  {given.mask.data_ptr<bool>(), kActions},
                  Data(pack(given.logits)),
                  Data(pack(given.average_logits)),
                  Data(pack(given.q)),
                  Data(logit_gradient),
                  Data(q_gradient),
                  sums.data()}(Team());
  AverageRegretGradients{{0, 11},          1,           kActions,
                         packed.data(),    sums.data(), Data(logit_gradient),
                         Data(q_gradient), Data(terms)}(Team());
  ExpectSame(terms, at::stack({policy, critic, entropy}));
  ExpectSame(logit_gradient, pack(expected[0]));
  ExpectSame(q_gradient, pack(expected[1]));
}

TEST_F(AgainstAutogradTest, ACompositeActionSumsOverItsChoicesAndItsRealValues) {
  const std::vector<int32_t> choices = {kActions, 0, kActions};
  const at::Tensor first = Below(kActions, {kRows});
  const at::Tensor last = Below(kActions, {kRows});
  const at::Tensor real = Normal({kRows});
  const at::Tensor values = at::stack({first.to(at::kFloat), real, last.to(at::kFloat)}, 1);
  const at::Tensor mask = at::cat({MaskFor(first), MaskFor(last)}, 1);
  constexpr int32_t kWidth = 2 * kActions + 1;
  const at::Tensor outputs = Normal({kRows, int64_t{2} * kWidth}).requires_grad_();

  const at::Tensor log_std = outputs.select(1, kWidth + kActions);
  at::Tensor log_prob = -((real - outputs.select(1, kActions)) / log_std.exp()).square() / 2 -
                        log_std - kLogRootOfTwoPi;
  at::Tensor entropy = log_std + 0.5 + kLogRootOfTwoPi;
  for (const auto& [taken, at, mask_at] :
       {std::tuple{first, 0, 0}, {last, kActions + 1, kActions}}) {
    const at::Tensor log_probs = outputs.narrow(1, at, kActions)
                                     .masked_fill(~mask.narrow(1, mask_at, kActions), -1e30)
                                     .log_softmax(1);
    log_prob = log_prob + log_probs.gather(1, taken.unsqueeze(1)).squeeze(1);
    entropy = entropy - (log_probs.exp() * log_probs).sum(1);
  }

  const TakenActions taken = {
      nullptr, {mask.data_ptr<bool>(), 2 * kActions}, Data(values), {3, choices.data(), kWidth}};
  const at::Tensor gradient = Normal(outputs.sizes());
  const at::Tensor scores = at::zeros({kRows, 2});
  for (int64_t row = 0; row < kRows; ++row) {
    taken.Differentiate(row, Data(outputs[row]), Data(gradient[row]), [&](ActionScore score) {
      *reinterpret_cast<ActionScore*>(Data(scores[row])) = score;
      return ActionScore{2, -3};
    });
  }
  ExpectSame(scores, at::stack({log_prob, entropy}, 1));
  ExpectSame(gradient, torch::autograd::grad({(2 * log_prob - 3 * entropy).sum()}, {outputs})[0]);
}

// Each critic is linear in the action, so the gradient of its input is its weights.
TEST_F(AgainstAutogradTest, SacPolicyGradient) {
  const at::Tensor outputs = (0.7 * Normal({kRows, int64_t{2} * kActions})).requires_grad_();
  const at::Tensor critics = Normal({2, kActions});
  const at::Tensor input = at::zeros({kRows, kActions});
  const at::Tensor noise = at::zeros({kRows, kActions});
  const at::Tensor log_prob = at::zeros(kRows);
  const at::Tensor terms = at::zeros(SacBatch::kTerms);
  const float log_factor = -1;
  const uint64_t seed = 3;
  const SacBatch batch = {kRows, {0, kRows}, 0, kActions, 2, &log_factor, Data(terms)};
  BuildCriticInput{batch,
                   {nullptr, DType::kFloat32},
                   Data(input),
                   nullptr,
                   Data(outputs),
                   &seed,
                   0,
                   Data(noise),
                   Data(log_prob)}(Team());
  EXPECT_NEAR(noise.mean().item<float>(), 0, 0.15);
  EXPECT_NEAR(noise.std().item<float>(), 1, 0.1);
  const at::Tensor q = critics.mm(input.t());
  const at::Tensor by_q = at::zeros({2, kRows});
  SacPolicyLoss{
      batch, Data(log_prob), {Data(q[0]), Data(q[1])}, {Data(by_q[0]), Data(by_q[1])}}(Team());
  const at::Tensor by_input = by_q.unsqueeze(2) * critics.unsqueeze(1);
  const at::Tensor gradient = at::zeros(outputs.sizes());
  SacPolicyGradient{
      batch, Data(outputs), Data(noise), {Data(by_input[0]), Data(by_input[1])}, Data(gradient)}(
      Team());

  const std::vector<at::Tensor> halves = outputs.to(at::kDouble).chunk(2, 1);
  const at::Tensor log_std = halves[1].clamp(-20, 2);
  const at::Tensor u = halves[0] + log_std.exp() * noise;
  const at::Tensor expected_log_prob =
      (-noise.square() / 2 - log_std - kLogRootOfTwoPi + 2 * u.cosh().log()).sum(1);
  const at::Tensor loss =
      (2 * std::exp(-1) * expected_log_prob - critics.to(at::kDouble).mm(u.tanh().t()).amin(0))
          .mean();
  ExpectSame(log_prob, expected_log_prob);
  ExpectSame(terms[2], loss);
  ExpectSame(gradient, torch::autograd::grad({loss}, {outputs})[0]);
}

}  // namespace
}  // namespace rollpack
