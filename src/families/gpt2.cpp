#include "families/shared/tables.h"

namespace ingot {
namespace {

/// transformers' Conv1D holds its weight as `[inputs, outputs]`.
void transposed(const ModelConfig&, Arrangement& arrangement) { arrangement.is_transposed = true; }

Settings settings() {
  Setting epsilon = epsilon_setting({"layer_norm_epsilon", "attention.layer_norm_epsilon"});
  epsilon.read_json = [](const JsonValue& json, ModelConfig& config) {
    config.norm_epsilon = static_cast<float>(json["layer_norm_epsilon"].number_or(1e-5));
  };
  return Settings{
             fixed_flag("scale_attn_weights", true),
             fixed_flag("scale_attn_by_inverse_layer_idx", false),
             fixed_flag("add_cross_attention", false),
             unimplemented("pruned_heads"),
             size_setting(&ModelConfig::vocabulary_size, {"vocab_size"}),
             size_setting(&ModelConfig::context,
                          {"n_positions", "context_length", "max_position_embeddings"}),
             size_setting(&ModelConfig::width, {"n_embd", "embedding_length", "hidden_size"}),
             layer_count_setting({.json = "n_layer", .json_alias = "num_hidden_layers"}),
             size_setting(&ModelConfig::head_count,
                          {"n_head", "attention.head_count", "num_attention_heads"}),
             size_setting(&ModelConfig::feed_forward_width, {"n_inner", "feed_forward_length"}),
             activation_setting("activation_function"),
             epsilon,
             flag_setting(&ModelConfig::tied_embeddings, {"tie_word_embeddings"}),
             // transformers' model always has biases. Without this, the stored ones are
             // placeholders.
             flag_setting(&ModelConfig::biases, {"ingot_biases"}),
         } +
         head_settings({}, {});
}

}  // namespace

Family gpt2_family() {
  return {.names = {"gpt2", "gpt2", "GPT2LMHeadModel", "transformer.", "h"},
          .defaults = {},
          .settings = settings(),
          .tensors =
              {
                  {"tokens", "transformer.wte", "token_embd"},
                  {"positions", "transformer.wpe", "position_embd"},
                  {"final_norm", "transformer.ln_f", "output_norm"},
                  {"output", "lm_head", "output"},
                  {"attention_norm", "ln_1", "attn_norm"},
                  {"query_key_value", "attn.c_attn", "attn_qkv", transposed},
                  {"attention_output", "attn.c_proj", "attn_output", transposed},
                  {"feed_forward_norm", "ln_2", "ffn_norm"},
                  {"up", "mlp.c_fc", "ffn_up", transposed},
                  {"down", "mlp.c_proj", "ffn_down", transposed},
              },
          .always_stores_biases = true};
}

}  // namespace ingot
