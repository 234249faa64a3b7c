#include <gmock/gmock.h>

#include <array>

#include "support/devices.h"
#include "support/small_model.h"

namespace ingot::testing {
namespace {

using ::testing::FloatNear;
using ::testing::Pointwise;

const std::vector<int32_t> some_ids{3, 1, 4, 1, 5, 9, 2, 6, 5, 3, 5, 8};

std::vector<float> logits_for(const Model& model, std::span<const int32_t> ids,
                              const ForwardOptions& options = {}) {
  return model(Tensor::from_ids(model.device(), {1, std::ssize(ids)}, ids), options).to_floats();
}

class Families : public DeviceTest {};
INSTANTIATE_ON_DEVICES(Families);

TEST_P(Families, PackedExamplesGiveTheLogitsOfEachAlone) {
  const std::array<int32_t, 12> positions{0, 1, 2, 3, 4, 0, 0, 1, 2, 3, 4, 5};
  for (const char* family : {"gpt2", "qwen3", "lfm2"}) {
    const Model model = small_model(device(), small_config(family));
    std::vector<float> alone;
    for (const auto& [first, count] : {std::pair{0, 5}, {5, 1}, {6, 6}}) {
      const std::vector<float> part = logits_for(model, std::span(some_ids).subspan(first, count));
      alone.insert(alone.end(), part.begin(), part.end());
    }
    EXPECT_THAT(logits_for(model, some_ids,
                           {.example_positions = Tensor::from_ids(device(), {1, 12}, positions)}),
                Pointwise(FloatNear(1e-4F), alone))
        << family;
  }
}

TEST_P(Families, RecomputingChangesNoGradient) {
  const Tensor ids = Tensor::from_ids(device(), {1, 12}, some_ids);
  const auto gradients = [&](bool recompute) {
    const Model model = small_model(device(), small_config("qwen3"));
    const RandomKey key = Random(device(), 1).next();
    model.loss(ids, ids, {.dropout = 0.1F, .key = key, .recompute = recompute}).backward();
    std::vector<float> all;
    for (const Tensor& each : model.parameters())
      std::ranges::copy(each.grad().to_floats(), back_inserter(all));
    return all;
  };
  EXPECT_LT(relative_error(gradients(true), gradients(false)), 1e-6);
}

TEST_P(Families, AttentionMapsCoverExactlyTheWindow) {
  const Model model = small_model(device(), small_config("qwen3"));
  const Tensor maps = model.attention_maps(Tensor::from_ids(device(), {1, 12}, some_ids), 0);
  ASSERT_EQ(maps.shape(), (Shape{1, 4, 12, 12}));
  const std::vector<float> weights = maps.to_floats();
  for (int i = 0; i < std::ssize(weights); ++i) {
    const int distance = i / 12 % 12 - i % 12;
    ASSERT_EQ(weights[i] > 0, distance >= 0 && distance < 3) << i;
  }
}

}  // namespace
}  // namespace ingot::testing
