#include <array>
#include <nlohmann/json.hpp>

#include "models/family.h"

namespace ingot {
namespace {

// transformers' GPT-2 always has biases. With this key false, the stored ones are placeholders.
constexpr const char* biases_key = "ingot_biases";

void read_gpt2(const JsonValue& json, ModelConfig& config) {
  for (const auto& [key, implemented] : {std::pair{"scale_attn_weights", true},
                                         {"scale_attn_by_inverse_layer_idx", false},
                                         {"add_cross_attention", false}}) {
    if (json[key].boolean_or(implemented) != implemented) json[key].reject_as_unimplemented();
  }
  if (!json["pruned_heads"].members().empty()) json["pruned_heads"].reject_as_unimplemented();

  // The second name of a size is the one that other families use, and it wins in transformers.
  const auto read_size = [&](int64_t& size, std::initializer_list<const char*> keys,
                             int64_t most = max_config_size) {
    for (const char* key : keys) {
      if (json[key].present()) size = json[key].integer(1, most);
    }
  };
  read_size(config.vocabulary_size, {"vocab_size"});
  read_size(config.context, {"n_positions", "max_position_embeddings"});
  read_size(config.width, {"n_embd", "hidden_size"});
  read_size(config.layer_count, {"n_layer", "num_hidden_layers"}, max_layers);
  read_size(config.head_count, {"n_head", "num_attention_heads"});
  read_size(config.feed_forward_width, {"n_inner"});
  config.activation = read_activation(json["activation_function"], config.activation);
  config.norm_epsilon = static_cast<float>(json["layer_norm_epsilon"].number_or(1e-5));
  config.tied_embeddings = json["tie_word_embeddings"].boolean_or(true);
  config.biases = json[biases_key].boolean_or(true);
}

nlohmann::json write_gpt2(const ModelConfig& config) {
  return {{"vocab_size", config.vocabulary_size},
          {"n_positions", config.context},
          {"n_embd", config.width},
          {"n_layer", config.layer_count},
          {"n_head", config.head_count},
          {"n_inner", config.inner_width()},
          {"activation_function", to_string(config.activation)},
          {"layer_norm_epsilon", shortest_number(config.norm_epsilon)},
          {"tie_word_embeddings", config.tied_embeddings},
          {biases_key, config.biases}};
}

// GPT-2's Conv1D holds its weight as [inputs, outputs].
constexpr auto module_names = std::to_array<ModuleName>({
    {"tokens", "transformer.wte"},
    {"positions", "transformer.wpe"},
    {"final_norm", "transformer.ln_f"},
    {"output", "lm_head"},
    {"attention_norm", "ln_1"},
    {"query_key_value", "attn.c_attn", true},
    {"attention_output", "attn.c_proj", true},
    {"feed_forward_norm", "ln_2"},
    {"up", "mlp.c_fc", true},
    {"down", "mlp.c_proj", true},
});

}  // namespace

const Family gpt2_family{.model_type = "gpt2",
                         .architecture = "GPT2LMHeadModel",
                         .base_prefix = "transformer.",
                         .blocks_name = "h",
                         .modules = module_names,
                         .always_stores_biases = true,
                         .defaults = [] { return ModelConfig{}; },
                         .read_config = read_gpt2,
                         .write_config = write_gpt2};

}  // namespace ingot
