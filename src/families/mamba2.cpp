#include "families/shared/tables.h"

namespace ingot {
namespace {

/// It has neither heads that attend nor a feed-forward part, and no limit on its context.
Setting without_attention_setting() {
  const auto read = [](const auto&, ModelConfig& config) {
    config.layer_kinds.assign(config.layer_count, LayerKind::recurrence);
  };
  return {.read_json = read,
          .read_gguf = read,
          .write_gguf = [](const ModelConfig& config, GgufWriter& out) {
            // Some builds of llama.cpp take the recurrent heads from this key.
            out.metadata.set_integer(out.key("attention.head_count"),
                                     config.extras.recurrent_head_count);
            out.metadata.set_integer(out.key("feed_forward_length"), 0);
          }};
}

}  // namespace

Family mamba2_family() {
  ModelConfig defaults = selective_scan_defaults(1 << 20);
  defaults.head_count = 1;
  defaults.norm_epsilon = 1e-5F;

  constexpr SizeRule required{.has_json_default = false};
  const Settings own{
      size_setting(&ModelConfig::vocabulary_size, {"vocab_size"}, required),
      size_setting(&ModelConfig::context, {"max_position_embeddings", "context_length"}),
      size_setting(&ModelConfig::width, {"hidden_size", "embedding_length"}, required),
      layer_count_setting({"num_hidden_layers"}, required),
      flag_setting(&ModelConfig::tied_embeddings, {"tie_word_embeddings"}),
      epsilon_setting({"layer_norm_epsilon", "attention.layer_norm_rms_epsilon"}),
      fixed_text("hidden_act", "silu"),
      fixed_flag("rms_norm", true),
      without_attention_setting(),
      passed_over({"norm_before_gate"}, {"attention.head_count"}),
  };
  return {
      .names = {"mamba2", "mamba2", "Mamba2ForCausalLM", "backbone."},
      .defaults = defaults,
      .settings = own +
                  selective_scan_settings({"conv_kernel", "num_heads", "n_groups", "state_size"},
                                          "use_conv_bias", "use_bias") +
                  expanded_scan_settings("expand", "head_dim"),
      .tensors = backbone_tensors() + selective_scan_tensors(false),
      .layer =
          [](const ModelConfig& config, int64_t) {
            return Layer{{selective_scan_of(config), norm_of(config, "attention_norm")}};
          },
      .other_tensors = {{"tokens", "backbone.embedding", ""}}};
}

}  // namespace ingot
