#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "families/shared/tables.h"

namespace ingot {
namespace {

using enum LayerKind;

constexpr const char* pattern_key = "hybrid_override_pattern";
constexpr const char* widths_key = "feed_forward_length";
constexpr std::string_view letters = "*M-E";
constexpr std::array lettered_kinds{attention, recurrence, feed_forward, experts};

bool has_layer(const ModelConfig& config, LayerKind kind) {
  return std::ranges::count(config.layer_kinds, kind) > 0;
}

bool has_expert_layers(const ModelConfig& config) { return has_layer(config, experts); }

/// transformers writes the experts' sizes for every model.
void settle_layers(ModelConfig& config) {
  config.layer_count = std::ssize(config.layer_kinds);
  if (!has_expert_layers(config))
    config.extras.expert_count = config.extras.chosen_expert_count = 0;
}

void read_json_layers(const JsonValue& json, ModelConfig& config) {
  const JsonValue list = json["layers_block_type"];
  const JsonValue pattern = json[pattern_key];
  for (const JsonValue& name : list.items())
    config.layer_kinds.push_back(
        read_layer_kind(name, {attention, recurrence, feed_forward, experts}));
  for (const char letter : list.present() ? "" : pattern.text()) {
    const size_t found = letters.find(letter);
    if (found == std::string_view::npos)
      pattern.reject("but may only have the letters *, M, - and E");
    config.layer_kinds.push_back(lettered_kinds[found]);
  }
  if (std::ssize(config.layer_kinds) > max_layers)
    (list.present() ? list : pattern).reject("which is too long");
  settle_layers(config);
}

void write_json_layers(const ModelConfig& config, const JsonWriter& json) {
  std::string pattern;
  for (int64_t layer = 0; layer < config.layer_count; ++layer)
    pattern += letters.at(std::ranges::find(lettered_kinds, config.kind_of(layer)) -
                          lettered_kinds.begin());
  json.set_text(pattern_key, pattern);
}

/// A layer with neither heads nor a feed-forward width is recurrent.
void read_gguf_layers(const GgufSettings& settings, ModelConfig& config) {
  const std::vector<int64_t> widths = settings[widths_key].integers(0, max_config_size);
  if (std::ssize(widths) < config.layer_count)
    settings[widths_key].reject("but should have one entry for each layer");
  config.layer_kinds.resize(config.layer_count, attention);
  for (int64_t layer = 0; layer < config.layer_count; ++layer) {
    if (widths[layer] == 0) continue;
    const bool is_dense =
        settings.find(fmt::format("blk.{}.ffn_gate_inp.weight", layer)) == nullptr;
    config.layer_kinds[layer] = is_dense ? feed_forward : experts;
    if (is_dense) config.feed_forward_width = widths[layer];
  }
  settle_layers(config);
}

void write_gguf_layers(const ModelConfig& config, GgufWriter& out) {
  std::vector<int32_t> widths(config.layer_count);
  for (int64_t layer = 0; layer < config.layer_count; ++layer) {
    if (config.kind_of(layer) == feed_forward)
      widths[layer] = static_cast<int32_t>(config.inner_width());
    if (config.kind_of(layer) == experts)
      widths[layer] = static_cast<int32_t>(config.extras.expert_width);
  }
  out.metadata.set_integers(out.key(widths_key), widths);
  if (has_expert_layers(config) && has_layer(config, feed_forward))
    out.unfollowed.emplace_back("the layers without experts");
}

Settings mixture_settings() {
  Setting input_width = optional_size_setting(&ModelExtras::expert_input_width,
                                              {"moe_latent_size", "moe_latent_size"});
  input_width.write_json = [](const ModelConfig& config, const JsonWriter& json) {
    if (config.extras.expert_input_width > 0)
      json.set_integer("moe_latent_size", config.extras.expert_input_width);
  };
  const Settings own{
      size_setting(&ModelExtras::shared_expert_width,
                   {"moe_shared_expert_intermediate_size", "expert_shared_feed_forward_length"}),
      input_width,
      {[](const JsonValue& json, ModelConfig& config) {
        if (config.some_biases.feed_forward)
          json["mlp_bias"].reject("which is not implemented with experts");
      }},
  };
  return only_if(has_expert_layers,
                 expert_size_settings("n_routed_experts") + sigmoid_routing_settings() + own);
}

DenseSpec squared_relu(DenseSpec spec) {
  spec.activation = Activation::relu;
  spec.is_gated = false;
  spec.is_squared = true;
  return spec;
}

PartSpec part_of(const ModelConfig& config, int64_t index) {
  if (config.kind_of(index) == recurrence) return selective_scan_of(config);
  if (config.kind_of(index) == feed_forward) return squared_relu(dense_of(config));
  if (config.kind_of(index) != experts) {
    AttentionSpec spec = attention_of(config, index);
    spec.rope = {};
    return spec;
  }
  ExpertsSpec spec = sigmoid_experts_of(config);
  if (spec.shared) spec.shared = squared_relu(*spec.shared);
  spec.curve = ExpertCurve::squared_relu;
  spec.input_width = config.extras.expert_input_width;
  return spec;
}

}  // namespace

Family nemotron_h_family() {
  ModelConfig defaults = selective_scan_defaults(4096);
  defaults.key_value_head_count = 8;
  defaults.head_size = 128;
  defaults.feed_forward_width = 21504;
  defaults.norm_epsilon = 1e-5F;
  ModelExtras& extras = defaults.extras;
  extras.norms_by_key_head = extras.normalises_choices = extras.has_choice_biases = true;
  extras.expert_count = 8;
  extras.chosen_expert_count = 2;
  extras.expert_width = extras.shared_expert_width = 7688;

  const Settings own{
      heads_by_layer_setting(),
      {read_json_layers, write_json_layers, read_gguf_layers, write_gguf_layers},
      size_setting(&ModelConfig::feed_forward_width, {"intermediate_size"}),
      epsilon_setting({"layer_norm_epsilon", "attention.layer_norm_rms_epsilon"}),
      flag_setting(&SomeBiases::feed_forward, {"mlp_bias"}),
      fixed_text("mlp_hidden_act", "relu2"),
      fixed_text("mamba_hidden_act", "silu"),
      unimplemented("sliding_window"),
      // Its attention has no RoPE, whatever the files say of one.
      passed_over({"expand",
                   "num_logits_to_keep",
                   "mamba_proj_bias",
                   "mamba_ssm_cache_dtype",
                   "attention_head_dim",
                   "mamba_num_groups",
                   "mamba_state_dim",
                   "num_query_groups",
                   "rms_norm_eps",
                   "norm_eps",
                   "rope_theta",
                   "partial_rotary_factor",
                   "num_nextn_predict_layers",
                   "moe_shared_expert_overlap",
                   "n_shared_experts",
                   "n_routed_experts",
                   "num_experts_per_tok",
                   "moe_intermediate_size",
                   "moe_shared_expert_intermediate_size",
                   "routed_scaling_factor",
                   "n_group",
                   "topk_group",
                   "norm_topk_prob"},
                  {"rope.dimension_count", "rope.freq_base", "attention.layer_norm_epsilon",
                   "expert_shared_count"}),
  };
  // llama.cpp's converter pairs the rows of heads here too.
  const TensorRules mixers{
      {"query", "mixer.q_proj", ""},
      {"key", "mixer.k_proj", ""},
      {"value", "mixer.v_proj", "attn_v"},
      {"attention_output", "mixer.o_proj", "attn_output"},
      {"up", "mixer.up_proj", "ffn_up"},
      {"down", "mixer.down_proj", "ffn_down"},
      {"router", "mixer.gate", "ffn_gate_inp"},
      {"choice.bias", "mixer.gate.e_score_correction_bias", "exp_probs_b.bias"},
      {"experts_input", "mixer.fc1_latent_proj", "ffn_latent_down"},
      {"experts_output", "mixer.fc2_latent_proj", "ffn_latent_up"},
      {"experts_up", "mixer.experts.*.up_proj", "ffn_up_exps"},
      {"experts_down", "mixer.experts.*.down_proj", "ffn_down_exps"},
      {"shared_up", "mixer.shared_experts.up_proj", "ffn_up_shexp"},
      {"shared_down", "mixer.shared_experts.down_proj", "ffn_down_shexp"},
  };
  return {.names = {"nemotron_h", "nemotron_h", "NemotronHForCausalLM", "backbone.", "layers",
                    "model.", "nemotron_h_moe"},
          .defaults = defaults,
          .settings = size_settings({}, LayerKind::recurrence) + own + mixture_settings() +
                      selective_scan_settings({"conv_kernel", "mamba_num_heads", "n_groups",
                                               "ssm_state_size", "mamba_head_dim"},
                                              "use_conv_bias", "use_bias"),
          .tensors =
              backbone_tensors() + paired_head_tensors() + selective_scan_tensors(false) + mixers,
          .layer =
              [](const ModelConfig& config, int64_t index) {
                return Layer{{part_of(config, index), norm_of(config, "attention_norm")}};
              },
          .unused_prefixes = {"mtp."},
          .other_tensors = {
              {"tokens", "backbone.embedding", ""},
              {"experts_up.weight", "mixer.experts.up_proj", ""},
              {"experts_down.weight", "mixer.experts.down_proj", ""},
          }};
}

}  // namespace ingot
