#include "families/shared/gguf_rope.h"

#include <algorithm>
#include <cmath>

#include "core/dtype.h"
#include "core/error.h"

namespace ingot {
namespace {

constexpr const char* short_divisors = "rope_factors_short.weight";
constexpr const char* long_divisors = "rope_factors_long.weight";

/// Divisors that Llama 3's scaling explains become that again, which config.json can describe.
RopeConfig without_divisors(const RopeConfig& rope, int64_t head_size) {
  const std::vector<float> wanted = rope.frequencies(head_size);
  RopeConfig guess{
      .theta = rope.theta, .scaling = RopeScaling::llama3, .factor = rope.divisors.back()};
  if (rope.scaling != RopeScaling::none || guess.factor < 1) return rope;
  const auto is_close = [](float a, float b) { return std::abs(a - b) <= 1e-5F * b; };
  for (guess.original_context = 1; guess.original_context <= max_config_size;
       guess.original_context *= 2) {
    if (std::ranges::equal(guess.frequencies(head_size), wanted, is_close)) return guess;
  }
  return rope;
}

RopeConfig read_gguf_rope(const GgufSettings& settings, const ModelConfig& config) {
  RopeConfig rope{.theta = settings.positive_or("rope.freq_base", 10000)};
  const GgufValue type = settings["rope.scaling.type"];
  const float factor =
      settings.positive_or("rope.scaling.factor", settings.positive_or("rope.scale_linear", 1));
  if (type.text_or("") == "yarn") {
    rope.scaling = RopeScaling::yarn;
    rope.factor = factor;
    rope.original_context =
        settings.size_or("rope.scaling.original_context_length", config.context);
    rope.beta_fast = settings.positive_or("rope.scaling.yarn_beta_fast", rope.beta_fast);
    rope.beta_slow = settings.positive_or("rope.scaling.yarn_beta_slow", rope.beta_slow);
    rope.truncates = settings["ingot.yarn_truncates"].boolean_or(true);
    const float gain = settings.positive_or("rope.scaling.attn_factor", 1);
    if (gain != 1) rope.attention_factor = gain * rope.amplitude();
  } else if (type.text_or("linear") == "linear" || type.text() == "none") {
    settings.require("rope.scaling.attn_factor", 1);
    if (type.text_or("") != "none" && factor != 1) {
      rope.scaling = RopeScaling::linear;
      rope.factor = factor;
    }
  } else {
    type.reject_as_unimplemented();
  }

  rope.divisors = read_rope_divisors(settings, gguf_rope_divisors, config.rotary_width());
  if (rope.divisors.empty()) return rope;
  return without_divisors(rope, config.rotary_width());
}

RopeConfig read_long_rope(const GgufSettings& settings, const ModelConfig& config) {
  RopeConfig rope{
      .theta = settings.positive_or("rope.freq_base", 10000),
      .scaling = RopeScaling::longrope,
      .original_context = settings.size_or("rope.scaling.original_context_length", config.context),
      .attention_factor = settings.positive_or("rope.scaling.attn_factor", 1),
      .divisors = read_rope_divisors(settings, short_divisors, config.rotary_width()),
      .long_divisors = read_rope_divisors(settings, long_divisors, config.rotary_width())};
  if (rope.divisors.empty()) fail("{} lacks the tensor {}", settings.file().name(), short_divisors);
  rope.factor = static_cast<double>(config.context) / static_cast<double>(rope.original_context);
  return rope;
}

void write_long_rope(const RopeConfig& rope, GgufWriter& out) {
  out.metadata.set_integer(out.key("rope.scaling.original_context_length"), rope.original_context);
  out.metadata.set_number(out.key("rope.scaling.attn_factor"), rope.amplitude());
  out.rope_tensors = {{short_divisors, rope.divisors}, {long_divisors, rope.long_divisors}};
}

void write_scaling(const RopeConfig& rope, const std::string& prefix, GgufMetadata& metadata) {
  metadata.set_number(prefix + "freq_base", rope.theta);
  if (rope.scaling != RopeScaling::linear && rope.scaling != RopeScaling::yarn) return;
  metadata.set_text(prefix + "scaling.type", rope.scaling == RopeScaling::yarn ? "yarn" : "linear");
  metadata.set_number(prefix + "scaling.factor", rope.factor);
  if (rope.scaling == RopeScaling::linear) return;

  metadata.set_integer(prefix + "scaling.original_context_length", rope.original_context);
  metadata.set_number(prefix + "scaling.yarn_beta_fast", rope.beta_fast);
  metadata.set_number(prefix + "scaling.yarn_beta_slow", rope.beta_slow);
  if (!rope.truncates) metadata.set_boolean("ingot.yarn_truncates", false);
  if (rope.attention_factor) {
    const RopeConfig usual{.scaling = RopeScaling::yarn, .factor = rope.factor};
    metadata.set_number(prefix + "scaling.attn_factor", rope.amplitude() / usual.amplitude());
  }
}

std::vector<float> divisors_of(const ModelConfig& config) {
  if (config.rope->scaling != RopeScaling::llama3) return config.rope->divisors;
  const std::vector<float> scaled = config.rope->frequencies(config.rotary_width());
  std::vector<float> divisors =
      RopeConfig{.theta = config.rope->theta}.frequencies(config.rotary_width());
  for (size_t i = 0; i < divisors.size(); ++i) divisors[i] /= scaled[i];
  return divisors;
}

}  // namespace

std::vector<float> read_rope_divisors(const GgufSettings& settings, std::string_view name,
                                      int64_t turned_size) {
  const GgufTensor* tensor = settings.find(name);
  if (tensor == nullptr) return {};
  if (tensor->shape != Shape{std::max<int64_t>(turned_size / 2, 1)}) {
    fail("{}: the tensor {} is {}, but heads have {} elements", settings.file().name(), name,
         to_string(tensor->shape), turned_size);
  }
  std::vector<float> divisors(tensor->shape[0]);
  widen(tensor->dtype, tensor->bytes.data(), divisors.data(), divisors.size());
  return divisors;
}

void read_rope(const GgufSettings& settings, RopeRule rule, ModelConfig& config) {
  const GgufValue turned = settings["rope.dimension_count"];
  const auto head_size = static_cast<double>(config.head_width());
  if (rule.is_partial) {
    const int64_t width = turned.integer(1, config.head_width());
    double& share = config.extras.rotary_share;
    share = static_cast<double>(width) / head_size;
    if (config.rotary_width() < width) share = std::nextafter(share, 1.0);
  } else {
    settings.require("rope.dimension_count", head_size);
  }
  const bool is_long = settings.find(long_divisors) != nullptr;
  if (is_long && !rule.may_be_long)
    fail("{}: LongRoPE is not implemented for {}", settings.file().name(), config.family);
  config.rope = is_long ? read_long_rope(settings, config) : read_gguf_rope(settings, config);
  stretch_context(config);
}

void stretch_context(ModelConfig& config) {
  const RopeConfig& rope = *config.rope;
  if (rope.scaling != RopeScaling::yarn) return;
  const double reach = rope.factor * static_cast<double>(rope.original_context);
  config.context =
      std::max(config.context, static_cast<int64_t>(std::min<double>(reach, max_config_size)));
}

void write_rope(const ModelConfig& config, RopeRule rule, GgufWriter& out) {
  const RopeConfig& rope = *config.rope;
  out.metadata.set_integer(out.key("rope.dimension_count"), config.rotary_width());
  write_scaling(rope, out.key("rope."), out.metadata);
  if (rope.scaling == RopeScaling::longrope) return write_long_rope(rope, out);
  const std::vector<float> divisors = divisors_of(config);
  if (!divisors.empty()) out.rope_tensors[std::string(gguf_rope_divisors)] = divisors;

  const RopeConfig usual;
  const bool is_unusual_yarn =
      rope.scaling == RopeScaling::yarn &&
      (!rope.truncates || rope.beta_fast != usual.beta_fast || rope.beta_slow != usual.beta_slow);
  if (is_unusual_yarn || (!rule.takes_divisors && !divisors.empty())) {
    out.unfollowed.emplace_back("the scaling of RoPE");
  }
}

}  // namespace ingot
