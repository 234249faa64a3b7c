#include <numeric>

#include "families/shared/tables.h"

namespace ingot {
namespace {

void set_rope(bool has_rope, ModelConfig& config) {
  std::vector<int64_t>& layers = config.extras.layers_without_rope;
  layers.resize(has_rope ? 0 : config.layer_count);
  std::iota(layers.begin(), layers.end(), 0);
}

/// All layers have RoPE, or none.
Setting positions_setting() {
  constexpr Keys keys{"position_embedding_type", "rope.scaling.finetuned"};
  return {[=](const JsonValue& json, ModelConfig& config) {
            set_rope(json[keys.json].text_or("") == "rope", config);
          },
          [=](const ModelConfig& config, const JsonWriter& json) {
            json.set_text(keys.json, config.extras.layers_without_rope.empty() ? "rope" : "nope");
          },
          [=](const GgufSettings& settings, ModelConfig& config) {
            set_rope(settings[keys.gguf].boolean_or(true), config);
          },
          [=](const ModelConfig& config, GgufWriter& out) {
            out.metadata.set_boolean(out.key(keys.gguf), config.extras.layers_without_rope.empty());
          }};
}

void read_layers(const JsonValue& json, ModelConfig& config) {
  config.layer_kinds = read_layer_kinds(json, config.layer_count, LayerKind::recurrence);
  config.layer_kinds.resize(config.layer_count, LayerKind::recurrence);
}

/// The dense part is the shared expert, where there are others.
Settings feed_forward_settings() {
  const Settings with_experts{
      size_setting(&ModelExtras::expert_width, {"intermediate_size", "feed_forward_length"}),
      size_setting(&ModelConfig::feed_forward_width, {.gguf = "expert_shared_feed_forward_length"}),
  };
  return Settings{
             optional_size_setting(&ModelExtras::expert_count,
                                   {"num_local_experts", "expert_count"}),
             optional_size_setting(&ModelExtras::chosen_expert_count,
                                   {"num_experts_per_tok", "expert_used_count"}),
             size_setting(&ModelConfig::feed_forward_width,
                          {"shared_intermediate_size", "feed_forward_length"}),
             {.write_json =
                  [](const ModelConfig& config, const JsonWriter& json) {
                    json.set_integer("intermediate_size", config.feed_forward_width);
                  }},
             passed_over({}, {"expert_shared_feed_forward_length"}),
         } +
         only_if(has_experts, with_experts) + balancing_settings();
}

template <int64_t Which>
void half_of_dense(const ModelConfig& config, Arrangement& arrangement) {
  const int64_t inner = config.inner_width();
  set_share(arrangement, {2 * inner, config.width}, {2 * inner, Which * inner, inner});
}

Layer layer(const ModelConfig& config, int64_t index) {
  const PartSpec mixer = config.kind_of(index) == LayerKind::recurrence
                             ? PartSpec(selective_scan_of(config))
                             : attention_of(config, index);
  if (!has_experts(config)) return layer_of(config, mixer, dense_of(config));
  ExpertsSpec experts = experts_of(config);
  experts.shared = {.inner_width = config.inner_width(), .prefix = "shared_"};
  experts.gates_shared = false;
  return layer_of(config, mixer, experts);
}

}  // namespace

Family granitemoehybrid_family() {
  ModelConfig defaults = selective_scan_defaults(2048);
  defaults.feed_forward_width = 1024;
  defaults.extras.recurrent_key_head_count = 1;
  defaults.extras.recurrent_key_size = 256;
  defaults.extras.expert_count = 8;
  defaults.extras.chosen_expert_count = 2;
  defaults.extras.expert_width = 11008;
  defaults.extras.normalises_choices = true;

  const Settings own{
      heads_by_layer_setting(),
      {read_layers, write_layer_kinds},
      rms_epsilon_setting(),
      fixed_text("hidden_act", "silu"),
      fixed_text("normalization_function", "rmsnorm"),
      rope_setting(),
      positions_setting(),
      attention_bias_setting(),
      passed_over({"init_method"}),
  };
  const TensorRules feed_forward{
      {"gate", "shared_mlp.input_linear", "ffn_gate", half_of_dense<0>},
      {"up", "shared_mlp.input_linear", "ffn_up", half_of_dense<1>},
      {"down", "shared_mlp.output_linear", "ffn_down"},
      {"shared_gate", "shared_mlp.input_linear", "ffn_gate_shexp", half_of_dense<0>},
      {"shared_up", "shared_mlp.input_linear", "ffn_up_shexp", half_of_dense<1>},
      {"shared_down", "shared_mlp.output_linear", "ffn_down_shexp"},
      {"router", "block_sparse_moe.router.layer", "ffn_gate_inp"},
      {"experts_gate", "block_sparse_moe.input_linear", "ffn_gate_exps", gate_of_experts},
      {"experts_up", "block_sparse_moe.input_linear", "ffn_up_exps", up_of_experts},
      {"experts_down", "block_sparse_moe.output_linear", "ffn_down_exps"},
  };
  return {.names = {"granitemoehybrid", "granitehybrid", "GraniteMoeHybridForCausalLM"},
          .defaults = defaults,
          .settings = size_settings({.has_json_default = false}, LayerKind::recurrence) + own +
                      multiplier_settings() + feed_forward_settings() +
                      selective_scan_settings(
                          {"mamba_d_conv", "mamba_n_heads", "mamba_n_groups", "mamba_d_state"},
                          "mamba_conv_bias", "mamba_proj_bias") +
                      expanded_scan_settings("mamba_expand", "mamba_d_head"),
          .tensors = rotary_tensors() + paired_head_tensors() + selective_scan_tensors(true) +
                     feed_forward,
          .layer = layer,
          .other_tensors = {
              {"router", "block_sparse_moe.router", ""},
              {"experts_gate.weight", "block_sparse_moe.experts.gate_up_proj", "", gate_of_experts},
              {"experts_up.weight", "block_sparse_moe.experts.gate_up_proj", "", up_of_experts},
              {"experts_down.weight", "block_sparse_moe.experts.down_proj", ""},
          }};
}

}  // namespace ingot
