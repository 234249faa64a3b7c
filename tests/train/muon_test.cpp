// tests/oracle/test_training.py compares Muon's steps with PyTorch's.

#include <gmock/gmock.h>

#include <limits>

#include "ingot/ingot.h"
#include "support/devices.h"
#include "support/small_model.h"

namespace ingot::testing {
namespace {

class MuonSteps : public DeviceTest {
 protected:
  /// The weights after replaying a step for each number, on a loss that is multiplied by it.
  static std::vector<float> weights_after(const std::vector<float>& loss_factors,
                                          bool loss_scaling = false) {
    const RandomKey key = Random(device(), 1).next();
    const Tensor matrix = random_normal({24, 40}, key).require_grad();
    const Tensor vector = random_normal({40}, key.with_stream(1)).require_grad();
    const Tensor factor = zeros(device(), {});
    Muon muon(
        {matrix}, {vector},
        {.adamw = {.learning_rate = 0.1F, .max_gradient_norm = 1, .loss_scaling = loss_scaling}});
    const Graph step = Graph::capture(device(), [&] {
      const Tensor product = matrix * vector;
      muon.scale_loss(sum(product * product) * factor).backward();
      muon.step();
    });
    for (const float value : loss_factors) {
      factor.write_floats({&value, 1});
      step.replay();
    }
    return concatenate({reshape(matrix, {-1}), vector}, 0).to_floats();
  }
};
INSTANTIATE_ON_DEVICES(MuonSteps);

TEST_P(MuonSteps, OneThatIsSkippedLeavesNoTrace) {
  EXPECT_NE(weights_after({1, 1}), weights_after({1}));
  EXPECT_EQ(weights_after({1, std::numeric_limits<float>::infinity(), 1}), weights_after({1, 1}));
}

TEST_P(MuonSteps, ClippingAndLossScalingHideTheSizeOfAGradient) {
  EXPECT_LT(relative_error(weights_after({1, 1000, 1}, true), weights_after({1, 1, 1})), 1e-5);
}

TEST_P(MuonSteps, AZeroGradientOnlyDecaysTheWeights) {
  EXPECT_FLOAT_EQ(weights_after({0}).front(), weights_after({}).front() * (1 - 0.1F * 0.01F));
}

TEST_P(MuonSteps, AStackMovesAsItsMatricesWould) {
  const Tensor values = random_normal({3, 24, 40}, Random(device(), 1).next());
  const auto stepped = [](const Tensor& given) {
    const Tensor weights = (given * 1).require_grad();
    Muon muon({weights}, {}, {.adamw = {.learning_rate = 0.1F}});
    sum(weights * weights * weights).backward();
    muon.step();
    return reshape(weights.detach() - given, {-1});
  };
  std::vector<Tensor> alone;
  for (const int64_t i : {0, 1, 2})
    alone.push_back(stepped(reshape(slice(values, 0, i, i + 1), {24, 40})));
  EXPECT_LT(relative_error(stepped(values).to_floats(), concatenate(alone, 0).to_floats()), 1e-4);
}

}  // namespace
}  // namespace ingot::testing
