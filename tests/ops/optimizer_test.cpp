#include "ingot/optimizer.h"

#include <gmock/gmock.h>

#include <cmath>
#include <limits>
#include <numeric>

#include "harness.h"

namespace ingot::testing {
namespace {

constexpr int step_count = 4;

/// The operands are a matrix, a vector, and their targets; the loss is half the squared distance.
Tensor descend(Optimizer& optimizer, const Tensors& x) {
  for (int step = 0; step < step_count; ++step) {
    const Tensor matrix_error = x[0] - x[2];
    const Tensor vector_error = x[1] - x[3];
    const Tensor loss = sum(matrix_error * matrix_error) + sum(vector_error * vector_error);
    optimizer.scale_loss(loss / 2).backward();
    optimizer.step();
  }
  return concatenate({reshape(x[0], {-1}), x[1]}, 0);
}

/// `change(step, index, weight, gradient, decays)` gives what is subtracted from a weight.
template <typename Change>
Array descend_in_f64(const Arrays& x, double max_norm, const Change& change) {
  const auto joined = [&](size_t first) {
    std::vector<double> values = x[first].values;
    values.insert(values.end(), x[first + 1].values.begin(), x[first + 1].values.end());
    return values;
  };
  Array weights({x[0].size() + x[1].size()});
  weights.values = joined(0);
  for (int step = 1; step <= step_count; ++step) {
    std::vector<double> gradients = joined(2);
    std::ranges::transform(weights.values, gradients, gradients.begin(), std::minus{});
    const double norm =
        std::sqrt(std::inner_product(gradients.begin(), gradients.end(), gradients.begin(), 0.0));
    for (int64_t i = 0; i < weights.size(); ++i) {
      weights.values[i] -= change(step, i, weights.values[i],
                                  gradients[i] * std::min(max_norm / norm, 1.0), i < x[0].size());
    }
  }
  return weights;
}

const std::vector<Operand> operands{weight({131, 301}), weight({7}), weight({131, 301}, 2, 3),
                                    weight({7}, -3, -2)};

class Optimizers : public OpTest {};
INSTANTIATE_ON_DEVICES(Optimizers);

TEST_P(Optimizers, AdamWWithClippingAndLossScaling) {
  check({.operands = operands,
         .op =
             [](const Tensors& x) {
               AdamW optimizer({x[0].require_grad(), x[1].require_grad()}, {.learning_rate = 0.125F,
                                                                            .beta1 = 0.875F,
                                                                            .beta2 = 0.75F,
                                                                            .epsilon = 1e-3F,
                                                                            .weight_decay = 0.25F,
                                                                            .max_gradient_norm = 2,
                                                                            .loss_scaling = true});
               return descend(optimizer, x);
             },
         .reference =
             [](const Arrays& x) {
               std::vector<double> means(x[0].size() + x[1].size());
               std::vector<double> variances = means;
               return descend_in_f64(
                   x, 2, [&](int step, int64_t i, double value, double gradient, bool decays) {
                     means[i] = 0.875 * means[i] + 0.125 * gradient;
                     variances[i] = 0.75 * variances[i] + 0.25 * gradient * gradient;
                     const double deviation = std::sqrt(variances[i] / (1 - std::pow(0.75, step)));
                     return 0.125 * (means[i] / (1 - std::pow(0.875, step)) / (deviation + 1e-3) +
                                     (decays ? value / 4 : 0));
                   });
             },
         .has_gradient = false});
}

TEST_P(Optimizers, SgdWithAndWithoutMomentum) {
  for (const float momentum : {0.0F, 0.5F}) {
    check({.operands = operands,
           .op =
               [&](const Tensors& x) {
                 Sgd optimizer(
                     {x[0].require_grad(), x[1].require_grad()},
                     {.learning_rate = 0.125F, .momentum = momentum, .weight_decay = 0.25F});
                 return descend(optimizer, x);
               },
           .reference =
               [&](const Arrays& x) {
                 std::vector<double> velocities(x[0].size() + x[1].size());
                 return descend_in_f64(
                     x, 1e30, [&](int, int64_t i, double value, double gradient, bool decays) {
                       velocities[i] =
                           momentum * velocities[i] + gradient + (decays ? value / 4 : 0);
                       return 0.125 * velocities[i];
                     });
               },
           .has_gradient = false});
  }
}

TEST_P(Optimizers, AnInfiniteGradientSkipsTheStepAndHalvesTheLossScale) {
  const Tensor weights = floats({2}, {1, 2}).require_grad();
  AdamW optimizer({weights}, {.loss_scaling = true});
  const Tensor one = floats({}, {1});
  const float scale = optimizer.scale_loss(one).item();
  sum(weights * floats({2}, {1, std::numeric_limits<float>::infinity()})).backward();
  optimizer.step();
  EXPECT_THAT(weights.to_floats(), ::testing::ElementsAre(1, 2));
  EXPECT_EQ(optimizer.scale_loss(one).item(), scale / 2);
}

}  // namespace
}  // namespace ingot::testing
