#include <gmock/gmock.h>

#include <array>

#include "ingot/generate.h"
#include "support/devices.h"
#include "support/small_model.h"

namespace ingot::testing {
namespace {

using ::testing::FloatNear;
using ::testing::Pointwise;

ModelConfig small_config_of(std::string_view family) {
  ModelConfig config = family_config(family);
  config.vocabulary_size = 27;
  config.context = 24;
  config.width = 32;
  config.layer_count = 2;
  config.head_count = 4;
  if (family == "gpt2") return config;
  config.key_value_head_count = 2;
  config.head_size = 12;
  config.window = 3;
  config.layer_kinds = {family == "lfm2" ? LayerKind::convolution : LayerKind::sliding_attention,
                        LayerKind::attention};
  return config;
}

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
    const Model model = small_model(device(), small_config_of(family));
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

TEST_P(Families, TokenByTokenGivesTheLogitsOfOnePass) {
  const Model model = small_model(device(), small_config_of("qwen3"));
  const std::vector<float> whole = logits_for(model, some_ids);
  Sequence sequence(model, 12);
  size_t done = 0;
  for (const size_t count : {2, 7, 1, 1, 1}) {
    const std::vector<float> next = sequence.append(std::span(some_ids).subspan(done, count));
    done += count;
    EXPECT_THAT(next, Pointwise(FloatNear(1e-4F), std::span(whole).subspan((done - 1) * 27, 27)));
  }
}

TEST_P(Families, AttentionMapsCoverExactlyTheWindow) {
  const Model model = small_model(device(), small_config_of("qwen3"));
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
