// On a deterministic device, a reply has the same bits whatever else is in its steps.

#include <gmock/gmock.h>

#include "ingot/adapter.h"
#include "ingot/engine.h"
#include "ingot/ops.h"
#include "ops/project/fp8.h"
#include "ops/quantized/quantize.h"
#include "support/devices.h"
#include "support/mixed_models.h"
#include "support/small_model.h"

namespace ingot::testing {
namespace {

/// With its matrices in `type`, where their rows are whole blocks.
Model model_in(const Device& device, const ModelConfig& config, DType dtype, DType type) {
  const ParameterSource random = ParameterSource::random(device, 1);
  Tensor scales;
  const ParameterSource source([&](const ParameterInfo& info) {
    if (info.name.ends_with("_scales")) return scales;
    Tensor x = random.get(info.name, info.shape, {info.initial.mean, 0.1F}).tensor.detach();
    if (info.role == ParameterRole::exact) return x;
    if (type == DType::fp8 && info.role != ParameterRole::table && info.shape.size() > 1 &&
        takes_fp8(device, info.shape)) {
      const LinearWeights narrow = to_fp8(cast(x, dtype));
      scales = narrow.scales;
      return narrow.weight;
    }
    if (!is_quantized(type) || info.shape.back() % block_length(type) != 0) return cast(x, dtype);
    const std::vector<float> values = x.to_floats();
    std::vector<std::byte> bytes(size_of(type, x.element_count()));
    quantize(type, values.data(), bytes.data(), values.size());
    return Tensor::from_bytes(device, info.shape, type, bytes);
  });
  return {config, source, dtype};
}

/// The log-probabilities of a reply's likeliest tokens, beside so many others.
std::vector<float> scores_of(const Model& model, int64_t prompt_size, int others,
                             EngineOptions options) {
  options.sequences = 1 + others;
  Engine engine(model, std::nullopt, options);
  const auto add_others = [&](int count, int64_t first_size) {
    for (int i = 0; i < count; ++i) {
      engine.submit(random_ids(first_size + i % 5, 100 + i),
                    {.max_tokens = 3 + i % 7, .ignore_end = true}, [](const Generation&) {});
    }
  };
  add_others(others / 2, 2);
  std::vector<float> scores;
  engine.submit(
      random_ids(prompt_size),
      {.max_tokens = 6, .sampling = {.seed = 1}, .ignore_end = true, .log_probabilities = 5},
      [&](const Generation& result) {
        for (const TokenScore& score : result.scores) {
          for (const ScoredToken& token : score.likeliest) scores.push_back(token.log_probability);
        }
      });
  engine.step();
  add_others(others - others / 2, 9);
  while (engine.step()) {
  }
  return scores;
}

class Invariance : public DeviceTest {
 protected:
  void expect_invariant(const Model& model, const std::string& name) const {
    const bool is_slow = device().info().is_software;
    const int64_t size = is_slow ? 20 : 550;
    const std::vector<float> alone = scores_of(model, size, 0, {});
    ASSERT_EQ(alone.size(), 30) << name;
    EXPECT_EQ(scores_of(model, size, 2, {.speculate = 2, .step_tokens = 17}), alone) << name;
    EXPECT_EQ(scores_of(model, size, is_slow ? 9 : 150, {}), alone) << name;
  }
};
INSTANTIATE_ON_DEVICES(Invariance);

TEST_P(Invariance, OfEveryTypeOfWeights) {
  ModelConfig config = small_config("qwen3");
  config.context = 600;
  config.head_size = 64;
  config.width = device().info().is_software || device().info().is_host ? 256 : 1024;
  config.feed_forward_width = 2 * config.width;
  for (const int capability : {0, 80, 75}) {
    if (capability != 0 && device().info().cuda_capability <= capability) continue;
    const Device own = device({.deterministic = true, .max_cuda_capability = capability});
    const DType narrow =
        own.info().supports(DType::bf16) && !own.info().is_software ? DType::bf16 : DType::f16;
    for (const auto& [dtype, type] : {std::pair{DType::f32, DType::f32},
                                      {DType::f32, DType::q4_k},
                                      {narrow, narrow},
                                      {narrow, DType::q4_k},
                                      {narrow, DType::fp8}}) {
      if (!own.info().supports(dtype) || !own.info().supports(type)) continue;
      expect_invariant(model_in(own, config, dtype, type),
                       std::string(to_string(dtype)) + " " + std::string(to_string(type)));
    }
  }
}

TEST_P(Invariance, OfExpertsRecurrencesWindowsAndAdapters) {
  const Device own = device({.deterministic = true});
  const DType dtype = own.info().fastest_dtype();
  for (const char* family : {"qwen3_5_moe_text", "gemma3_text"}) {
    ModelConfig config = mixed_config(family, 600);
    config.width = 64;
    if (config.extras.expert_count > 0) config.extras.expert_width = 32;
    // Sixteen bits would hide most differences in the last place of an f32.
    expect_invariant(model_in(own, config, DType::f32, DType::f32), family);
    expect_invariant(model_in(own, config, dtype, DType::q8_0), family);
    if (dtype != DType::f32) expect_invariant(model_in(own, config, dtype, dtype), family);
  }
  for (const char* family : {"gpt_oss", "nemotron_h", "deepseek_v3", "gemma4_text"}) {
    if (!own.info().is_software)
      expect_invariant(model_in(own, mixed_config(family, 600), DType::f32, DType::f32), family);
  }
  ModelConfig config = small_config("gpt2");
  config.context = 600;
  const Model adapted = add_adapter(model_in(own, config, dtype, dtype), {});
  for (const auto& [name, tensor] : adapted.named_parameters()) {
    if (name.ends_with("lora_b")) copy_into(tensor.detach(), full(own, {}, 0.1F));
  }
  expect_invariant(adapted, "an adapter");
}

}  // namespace
}  // namespace ingot::testing
