#include <algorithm>

#include "core/error.h"
#include "ingot/train.h"

namespace ingot {
namespace {

/// nanoGPT's model for Tiny Shakespeare, which has 65 different characters.
ModelConfig character_model(int64_t layers_and_heads, int64_t width, int64_t context) {
  return {.vocabulary_size = 65,
          .context = context,
          .width = width,
          .layer_count = layers_and_heads,
          .head_count = layers_and_heads,
          .activation = Activation::gelu,
          .biases = false};
}

constexpr int32_t gpt2_end_of_text = 50256;

/// With heads of 128, of which two share their keys.
ModelConfig modern_model(std::string_view family, int64_t layer_count, int64_t width) {
  ModelConfig config = family_config(family);
  config.context = 2048;
  config.vocabulary_size = ModelConfig().vocabulary_size;
  config.begin_token = gpt2_end_of_text;
  config.end_tokens = {gpt2_end_of_text};
  config.layer_count = layer_count;
  config.width = width;
  config.head_size = 128;
  config.head_count = width / config.head_size;
  config.key_value_head_count = config.head_count / 2;
  config.feed_forward_width = 3 * width;
  config.tied_embeddings = true;
  return config;
}

ModelConfig modern_mixture(int64_t layer_count, int64_t width) {
  ModelConfig config = modern_model("qwen3_moe", layer_count, width);
  config.extras.expert_count = 32;
  config.extras.chosen_expert_count = 4;
  config.extras.expert_width = width / 2;
  config.extras.normalises_choices = true;
  config.extras.balancing_weight = 0.01F;
  return config;
}

/// For about twenty tokens to each weight that a token uses.
Preset modern_preset(std::string name, ModelConfig config, int64_t accumulate, int64_t steps) {
  Preset preset = pretraining_preset(std::move(name), std::move(config));
  preset.training.step.accumulate = accumulate;
  preset.training.steps = steps;
  return preset;
}

}  // namespace

Preset pretraining_preset(std::string name, ModelConfig config) {
  config.extras.balances_experts = config.extras.expert_count > 0;
  const int64_t context = std::min<int64_t>(config.context, 2048);
  return {.name = std::move(name),
          .model = std::move(config),
          .tokenizer = "openai-community/gpt2",
          .training = {.step = {.batch = 8,
                                .context = context,
                                .optimizer = OptimizerKind::muon,
                                .beta2 = 0.95F},
                       .schedule = {.warmup_steps = 200, .decay = Decay::late, .final_ratio = 0},
                       .steps = 10000}};
}

std::vector<Preset> presets() {
  return {
      {.name = "char-tiny",
       .model = character_model(4, 128, 64),
       .training = {.step = {.batch = 12, .context = 64}, .steps = 2000}},
      {.name = "char-10m",
       .model = character_model(6, 384, 256),
       .training = {.step = {.batch = 64, .context = 256, .dropout = 0.2F}, .steps = 5000}},
      {.name = "gpt2-124m",
       .model = {.begin_token = gpt2_end_of_text, .end_tokens = {gpt2_end_of_text}},
       .tokenizer = "openai-community/gpt2",
       .training = {.step = {.batch = 32, .context = 1024, .beta2 = 0.95F},
                    .schedule = {.peak = 6e-4F, .warmup_steps = 700},
                    .steps = 20000}},
      modern_preset("dense-100m", modern_model("qwen3", 9, 768), 8, 16000),
      modern_preset("dense-350m", modern_model("qwen3", 24, 1024), 16, 27000),
      modern_preset("dense-1b", modern_model("qwen3", 18, 2048), 32, 38000),
      modern_preset("mixture-1b", modern_mixture(18, 1024), 16, 17000),
  };
}

Preset find_preset(std::string_view name) {
  std::string known;
  for (const Preset& preset : presets()) {
    if (preset.name == name) return preset;
    known.append(known.empty() ? "" : ", ").append(preset.name);
  }
  fail("there is no preset {:?}; these exist: {}", name, known);
}

Model new_model(const Preset& preset, const Tokenizer& tokenizer, const Device& device,
                DType dtype) {
  return new_model(preset, tokenizer, device, dtype, {});
}

Model new_model(const Preset& preset, const Tokenizer& tokenizer, const Device& device, DType dtype,
                const Storage& storage) {
  ModelConfig config = preset.model;
  config.context = preset.training.step.context;
  // The preset's special tokens mean nothing in another vocabulary.
  if (config.vocabulary_size != tokenizer.vocabulary_size()) {
    config.vocabulary_size = tokenizer.vocabulary_size();
    config.begin_token.reset();
    config.end_tokens.clear();
  }
  const ParameterSource random = ParameterSource::random(device, preset.training.step.seed);
  return {config, with_storage(random, storage, dtype), dtype};
}

TrainOptions fine_tuning_options(const ModelConfig& config) {
  return {.step = {.batch = 4, .context = std::min<int64_t>(config.context, 256)},
          .schedule = {.peak = 1e-4F, .warmup_steps = 20},
          .steps = 500,
          .evaluate_every = 100,
          .evaluation_tokens = 16 * 1024};
}

TrainOptions contrastive_options(const ModelConfig& config) {
  TrainOptions options = alignment_options(config);
  options.step.batch = 32;
  options.schedule.peak = 5e-5F;
  options.schedule.warmup_steps = 20;
  options.evaluation_tokens = 0;
  return options;
}

TrainOptions alignment_options(const ModelConfig& config) {
  TrainOptions options = fine_tuning_options(config);
  options.step.beta2 = 0.999F;
  options.step.weight_decay = 0;
  options.schedule = {.peak = 1e-6F, .warmup_steps = 0, .decay = Decay::linear, .final_ratio = 0};
  return options;
}

}  // namespace ingot
