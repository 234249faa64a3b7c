#include "model/blueprint.h"

#include <algorithm>

#include "core/error.h"
#include "model/family.h"

namespace ingot {
namespace {

void check(const ModelConfig& config) {
  for (const auto& [name, size] : {std::pair{"vocabulary size", config.vocabulary_size},
                                   {"context", config.context},
                                   {"width", config.width},
                                   {"number of layers", config.layer_count},
                                   {"number of heads", config.head_count},
                                   {"number of convolution taps", config.convolution_taps}}) {
    if (size < 1) fail("a model's {} must be at least 1, not {}", name, size);
  }
  if (config.head_size <= 0 && config.width % config.head_count != 0) {
    fail("a width of {} cannot be split evenly among {} heads", config.width, config.head_count);
  }
  if (config.head_count % config.key_value_heads() != 0) {
    fail("{} heads cannot share {} key and value heads evenly", config.head_count,
         config.key_value_heads());
  }
  if (config.packed_projections && !config.extras.is_encoder &&
      (config.rope || config.head_norms || config.key_value_heads() != config.head_count)) {
    fail("RoPE, head norms and shared key heads need separate projections");
  }
  const std::vector<LayerKind>& kinds = config.layer_kinds;
  if (!kinds.empty() && std::ssize(kinds) != config.layer_count) {
    fail("a model of {} layers has {} layer kinds", config.layer_count, kinds.size());
  }
  if (config.window < 1 && std::ranges::count(kinds, LayerKind::sliding_attention) > 0) {
    fail("sliding attention needs a window of at least 1, not {}", config.window);
  }
}

}  // namespace

NormSpec norm_of(const ModelConfig& config, std::string name) {
  return {std::move(name), config.norm, config.biases || config.extras.has_norm_biases,
          config.norm_epsilon};
}

RopeSpec rope_of(const ModelConfig& config, const RopeConfig& rope) {
  RopeSpec spec{rope.frequencies(config.rotary_width()), rope.amplitude()};
  if (rope.long_divisors.empty()) return spec;
  spec.long_frequencies =
      RopeConfig{.theta = rope.theta, .divisors = rope.long_divisors}.frequencies(
          config.rotary_width());
  spec.short_context = rope.original_context;
  return spec;
}

AttentionSpec attention_of(const ModelConfig& config, int64_t layer) {
  const bool turns =
      config.rope && std::ranges::count(config.extras.layers_without_rope, layer) == 0;
  return {
      .head_count = config.head_count,
      .key_head_count = config.key_value_heads(),
      .head_size = config.head_width(),
      .window = config.window_of(layer),
      .scale = config.attention_scale(),
      .rope = turns ? rope_of(config, *config.rope) : RopeSpec{},
      .head_norm_epsilon = config.head_norms ? std::optional(config.norm_epsilon) : std::nullopt,
      .is_packed = config.packed_projections,
      .has_input_bias = config.biases || config.some_biases.query_key_value,
      .has_output_bias = config.biases || config.some_biases.attention_output,
      .growth = {config.extras.query_growth, config.extras.query_growth_period},
      .context = config.context,
      .sight = config.extras.is_encoder ? Sight::all : Sight::none};
}

RecurrenceSpec recurrence_of(const ModelConfig& config) {
  const ModelExtras& extras = config.extras;
  return {.heads = {extras.recurrent_key_head_count, extras.recurrent_head_count,
                    extras.recurrent_key_size, extras.recurrent_value_size},
          .tap_count = config.convolution_taps,
          .norm_epsilon = config.norm_epsilon};
}

DenseSpec dense_of(const ModelConfig& config) {
  return {.inner_width = config.inner_width(),
          .activation = config.activation,
          .is_gated = config.gated_feed_forward,
          .has_bias = config.biases || config.some_biases.feed_forward};
}

ExpertsSpec experts_of(const ModelConfig& config) {
  const ModelExtras& extras = config.extras;
  const auto mixture_count =
      static_cast<float>(config.layer_count - std::ssize(extras.dense_layers));
  ExpertsSpec spec{
      .count = extras.expert_count,
      .chosen_count = extras.chosen_expert_count,
      .inner_width = extras.expert_width,
      .normalises = extras.normalises_choices,
      .balancing_weight = extras.balances_experts ? extras.balancing_weight / mixture_count : 0};
  if (extras.shared_expert_width > 0)
    spec.shared = {.inner_width = extras.shared_expert_width, .prefix = "shared_"};
  return spec;
}

Layer layer_of(const ModelConfig& config, PartSpec mixer, PartSpec feed_forward) {
  const float scale = config.multipliers.residual;
  return {{std::move(mixer), norm_of(config, "attention_norm"), {}, scale},
          {std::move(feed_forward), norm_of(config, "feed_forward_norm"), {}, scale}};
}

Layer plain_layer(const ModelConfig& config, int64_t layer) {
  if (config.kind_of(layer) == LayerKind::recurrence) {
    fail("a {} model has no recurrent layers", config.family);
  }
  if (config.kind_of(layer) > LayerKind::recurrence) {
    fail("each layer of a {} model mixes its tokens", config.family);
  }
  if (config.kind_of(layer) != LayerKind::convolution) {
    return layer_of(config, attention_of(config, layer), dense_of(config));
  }
  const bool has_bias = config.biases || config.some_biases.convolution;
  return layer_of(config, ConvolutionSpec{config.convolution_taps, has_bias}, dense_of(config));
}

PartSpec feed_forward_of(const ModelConfig& config, int64_t layer, const ExpertsSpec& experts) {
  if (std::ranges::count(config.extras.dense_layers, layer) > 0) return dense_of(config);
  return experts;
}

PartSpec gated_mixer_of(const ModelConfig& config, int64_t layer) {
  if (config.kind_of(layer) == LayerKind::recurrence) return recurrence_of(config);
  AttentionSpec attention = attention_of(config, layer);
  attention.has_gates = true;
  return attention;
}

void require_decoder(const ModelConfig& config) {
  if (!config.extras.is_encoder) return;
  fail(
      "this {} model is an encoder, and predicts no tokens. It can embed or rank texts, and be "
      "trained with --objective contrastive.",
      config.family);
}

Blueprint blueprint_of(const ModelConfig& config) {
  check(config);
  const Family* family = try_find_family(config.family);
  Blueprint blueprint{
      .width = config.width,
      .input = {.vocabulary_size = config.vocabulary_size,
                .scale = config.multipliers.embedding,
                .position_count = config.rope ? 0 : config.context,
                .layer_width = config.extras.layer_input_width},
      .last = norm_of(config, "final_norm"),
      .head = {config.tied_embeddings, config.multipliers.logit_divisor, config.extras.logit_cap}};
  if (config.extras.scales_embeddings)
    blueprint.input.scale *= std::sqrt(static_cast<float>(config.width));
  for (int64_t layer = 0; layer < config.layer_count; ++layer) {
    blueprint.layers.push_back((family != nullptr ? family->layer : plain_layer)(config, layer));
  }
  if (family != nullptr && family->finish != nullptr) family->finish(config, blueprint);
  if (config.extras.has_multi_token_head) {
    const auto attending = std::find_if(
        blueprint.layers.rbegin(), blueprint.layers.rend(),
        [](const Layer& it) { return std::holds_alternative<AttentionSpec>(it.front().part); });
    if (attending == blueprint.layers.rend()) fail("a multi-token head needs a layer that attends");
    blueprint.multi_token = {norm_of(config, "multi_token_embedding_norm"),
                             norm_of(config, "multi_token_state_norm"), *attending,
                             norm_of(config, "multi_token_norm")};
  }
  return blueprint;
}

}  // namespace ingot
