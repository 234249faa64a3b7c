#include <gmock/gmock.h>

#include "ingot/autograd.h"
#include "ingot/graph.h"
#include "model/logit_chunks.h"
#include "support/devices.h"
#include "support/mixed_models.h"
#include "support/small_model.h"

namespace ingot::testing {
namespace {

class Parts : public DeviceTest {};
INSTANTIATE_ON_DEVICES(Parts);

std::vector<float> gradients_of(const Model& model) {
  std::vector<float> all;
  for (const NamedTensor& each : model.trainable_parameters())
    std::ranges::copy(each.tensor.grad().to_floats(), back_inserter(all));
  return all;
}

TEST_P(Parts, PackedExamplesDoNotLeakThroughAMixer) {
  for (const char* family : {"qwen3_5_moe_text", "granitemoehybrid", "deepseek_v3"}) {
    const Model model = small_model(device(), mixed_config(family, 90));
    const std::vector<int32_t> ids = random_ids(90);
    std::vector<int32_t> positions;
    std::vector<float> alone;
    for (const int count : {5, 1, 70, 14}) {
      std::ranges::copy(logits_of(model, std::span(ids).subspan(positions.size(), count)),
                        back_inserter(alone));
      for (int32_t position = 0; position < count; ++position) positions.push_back(position);
    }
    const Tensor packed =
        model(Tensor::from_ids(device(), {1, 90}, ids),
              {.example_positions = Tensor::from_ids(device(), {1, 90}, positions)});
    EXPECT_LT(relative_error(packed.to_floats(), alone), 1e-5) << family;
  }
}

TEST_P(Parts, TheBalancingLossSurvivesScalingRecomputationAndCapture) {
  ModelConfig config = mixed_config("qwen3_5_moe_text");
  config.extras.balancing_weight = 0.5F;
  const Tensor ids = Tensor::from_ids(device(), {2, 12}, random_ids(24));
  const auto outcome = [&](bool balances, bool recompute) {
    config.extras.balances_experts = balances;
    const Model model = small_model(device(), config);
    Tensor loss;
    const Graph graph = Graph::capture(device(), [&] {
      loss = model.loss(ids, ids, {.recompute = recompute});
      (loss * (recompute ? 4.0F : 1.0F)).backward();
    });
    graph.replay();
    std::vector<float> gradients = gradients_of(model);
    for (float& value : gradients) value /= recompute ? 4 : 1;
    return std::pair(loss.item(), gradients);
  };
  const auto [plain_loss, plain] = outcome(false, false);
  const auto [loss, balanced] = outcome(true, false);
  const auto [repeated_loss, repeated] = outcome(true, true);
  // Two choices give about 2.
  EXPECT_NEAR(loss - plain_loss, 1, 0.3);
  EXPECT_GT(relative_error(balanced, plain), 1e-2);
  EXPECT_NEAR(repeated_loss, loss, 1e-5);
  EXPECT_LT(relative_error(repeated, balanced), 1e-5);

  const NoGrad no_grad;
  EXPECT_NEAR(small_model(device(), config).loss(ids, ids).item(), plain_loss, 1e-5);
}

TEST_P(Parts, WhatALayerIsHandedKeepsItsGradientWhenItIsRecomputed) {
  const Tensor ids = Tensor::from_ids(device(), {2, 12}, random_ids(24));
  const auto gradients = [&](bool recompute) {
    const Model model = small_model(device(), mixed_config("gemma4_text"));
    Graph::capture(device(), [&] {
      model.loss(ids, ids, {.recompute = recompute}).backward();
    }).replay();
    return gradients_of(model);
  };
  EXPECT_LT(relative_error(gradients(true), gradients(false)), 1e-5);
}

TEST_P(Parts, ACappedLossInChunksIsThatOfAllLogits) {
  const Tensor ids = Tensor::from_ids(device(), {2, 12}, random_ids(24));
  std::vector<int32_t> some = random_ids(24, 2);
  some[3] = some[20] = ignored_target;
  const Tensor targets = Tensor::from_ids(device(), {2, 12}, some);
  const auto outcome = [&](bool in_chunks) {
    const Model model = small_model(device(), small_config("qwen3"));
    const Tensor x = model.hidden_states(ids);
    const Tensor weight = model.parameters().front();
    const Tensor loss =
        in_chunks ? chunked_cross_entropy(
                        x, weight.size(0),
                        [=](const Tensor& rows) { return capped(linear(rows, weight), 0.5F); },
                        targets, {}, 7 * weight.size(0))
                  : cross_entropy(capped(linear(x, weight), 0.5F), targets);
    loss.backward();
    return std::pair(loss.item(), weight.grad().to_floats());
  };
  const auto [loss, gradient] = outcome(true);
  const auto [whole_loss, whole_gradient] = outcome(false);
  EXPECT_NEAR(loss, whole_loss, 1e-5);
  EXPECT_LT(relative_error(gradient, whole_gradient), 1e-5);
}

TEST_P(Parts, AttentionMapsLeaveOutOnlyTheShareOfTheSinks) {
  const Tensor ids = Tensor::from_ids(device(), {1, 24}, random_ids(24));
  for (const auto& [family, layer] :
       {std::pair{"gpt_oss", 0}, {"deepseek_v3", 1}, {"gemma4_text", 3}}) {
    const Tensor maps = small_model(device(), mixed_config(family)).attention_maps(ids, layer);
    ASSERT_EQ(maps.shape(), (Shape{1, 4, 24, 24}));
    for (const float total : sum(maps, -1).to_floats()) {
      EXPECT_GT(total, 0) << family;
      EXPECT_EQ(std::abs(total - 1) < 1e-5, family != std::string_view("gpt_oss")) << family;
    }
  }
}

}  // namespace
}  // namespace ingot::testing
