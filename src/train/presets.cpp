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

}  // namespace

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
  ModelConfig config = preset.model;
  config.context = preset.training.step.context;
  // The preset's special tokens mean nothing in another vocabulary.
  if (config.vocabulary_size != tokenizer.vocabulary_size()) {
    config.vocabulary_size = tokenizer.vocabulary_size();
    config.begin_token.reset();
    config.end_tokens.clear();
  }
  return {config, ParameterSource::random(device, preset.training.step.seed), dtype};
}

TrainOptions fine_tuning_options(const ModelConfig& config) {
  return {.step = {.batch = 4, .context = std::min<int64_t>(config.context, 256)},
          .schedule = {.peak = 1e-4F, .warmup_steps = 20},
          .steps = 500,
          .evaluate_every = 100,
          .evaluation_tokens = 16 * 1024};
}

TrainOptions alignment_options(const ModelConfig& config) {
  TrainOptions options = fine_tuning_options(config);
  options.step.beta2 = 0.999F;
  options.step.weight_decay = 0;
  options.schedule = {.peak = 1e-6F, .warmup_steps = 0, .decay = Decay::linear, .final_ratio = 0};
  return options;
}

}  // namespace ingot
