#include "learner/linear.h"

#include <tuple>

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/TensorOperators.h>
#include <ATen/ops/linear.h>
#include <ATen/ops/randn.h>
#include <gmock/gmock.h>
#include <torch/csrc/autograd/autograd.h>
#include <torch/csrc/autograd/function.h>

#include "learner/lane.h"
#include "learner/small_product.h"

namespace rollpack {
namespace {

class LinearTest : public testing::Test {
 protected:
  void SetUp() override {
    if (!SmallProduct::IsSupported()) GTEST_SKIP() << "this processor has no AVX-512";
    SetTorchThreads(1);
  }

  at::Tensor Random(at::IntArrayRef shape) { return at::randn(shape, generator_).requires_grad_(); }

  static double Error(const at::Tensor& got, const at::Tensor& exact) {
    EXPECT_EQ(got.sizes(), exact.sizes());
    return ((got - exact).abs().max() / (exact.abs().max() + 1)).item<double>();
  }

 private:
  at::Generator generator_ = at::detail::createCPUGenerator(0);
};

// The sizes lie on both sides of a vector, a tile and a slice of the depth.
TEST_F(LinearTest, ValuesAndGradientsAreThoseOfDoublePrecisionForEveryRemainder) {
  for (const int64_t rows : {128, 129, 131, 132, 133, 136}) {
    for (const int64_t inputs : {1, 4, 17, 64, 147}) {
      for (const int64_t outputs : {1, 15, 16, 64, 83}) {
        SCOPED_TRACE(testing::PrintToString(std::tuple{rows, inputs, outputs}));
        const std::vector own = {Random({rows, inputs}), Random({outputs, inputs}),
                                 Random({outputs})};
        const at::Tensor got = Linear(own[0], own[1], own[2]);
        const at::Tensor exact =
            at::linear(own[0].to(at::kDouble), own[1].to(at::kDouble), own[2].to(at::kDouble));
        ASSERT_THAT(got.grad_fn()->name(), testing::HasSubstr("SmallLinear"));
        EXPECT_LT(Error(got, exact), 1e-5);
        const at::Tensor pull = Random({rows, outputs});
        const auto found = torch::autograd::grad({(got * pull).sum()}, own);
        const auto wanted = torch::autograd::grad({(exact * pull).sum()}, own);
        for (size_t i = 0; i < own.size(); ++i) EXPECT_LT(Error(found[i], wanted[i]), 1e-5) << i;
      }
    }
  }
}

TEST_F(LinearTest, InputsAndGradientsMayHaveAnyStrides) {
  const at::Tensor input = Random({20, 300}).t().slice(0, 1, 300, 2);
  const at::Tensor weight = Random({70, 20});
  const at::Tensor bias = Random({70});
  const at::Tensor got = Linear(input, weight, bias);
  const at::Tensor exact = at::linear(input, weight, bias);
  EXPECT_LT(Error(got, exact), 1e-5);
  // The gradient of a sum is one value, with strides of 0.
  const auto found = torch::autograd::grad({got.sum()}, {input, weight});
  const auto wanted = torch::autograd::grad({exact.sum()}, {input, weight});
  for (const size_t i : {0, 1}) EXPECT_LT(Error(found[i], wanted[i]), 1e-5) << i;
}

}  // namespace
}  // namespace rollpack
