#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>

#include "core/error.h"
#include "models/family.h"

namespace ingot {
namespace {

// transformers' GPT-2 always has biases. With this key false, the stored ones are placeholders.
constexpr const char* biases_key = "ingot_biases";

// Keeps every product of two sizes far from overflowing.
constexpr int64_t max_size = 1 << 24;

ModelConfig read_config(const JsonValue& json) {
  for (const auto& [key, implemented] : {std::pair{"scale_attn_weights", true},
                                         {"scale_attn_by_inverse_layer_idx", false},
                                         {"add_cross_attention", false}}) {
    if (json[key].boolean_or(implemented) != implemented) json[key].reject_as_unimplemented();
  }
  if (!json["pruned_heads"].members().empty()) json["pruned_heads"].reject_as_unimplemented();

  ModelConfig config;
  // The second name of a size is the one that other families use, and it wins in transformers.
  const auto read_size = [&](int64_t& size, std::initializer_list<const char*> keys) {
    for (const char* key : keys) {
      if (json[key].present()) size = json[key].integer(1, max_size);
    }
  };
  read_size(config.vocabulary_size, {"vocab_size"});
  read_size(config.context, {"n_positions", "max_position_embeddings"});
  read_size(config.width, {"n_embd", "hidden_size"});
  read_size(config.layer_count, {"n_layer", "num_hidden_layers"});
  read_size(config.head_count, {"n_head", "num_attention_heads"});
  read_size(config.feed_forward_width, {"n_inner"});
  config.activation = read_activation(json["activation_function"], config.activation);
  config.norm_epsilon = static_cast<float>(json["layer_norm_epsilon"].number_or(1e-5));
  config.tied_embeddings = json["tie_word_embeddings"].boolean_or(true);
  config.biases = json[biases_key].boolean_or(true);
  return config;
}

nlohmann::json write_config(const ModelConfig& config) {
  return {{"architectures", nlohmann::json::array({"GPT2LMHeadModel"})},
          {"vocab_size", config.vocabulary_size},
          {"n_positions", config.context},
          {"n_embd", config.width},
          {"n_layer", config.layer_count},
          {"n_head", config.head_count},
          {"n_inner", config.inner_width()},
          {"activation_function", to_string(config.activation)},
          // Through its shortest digits, so that 1e-5 is not written as 9.999999747378752e-06.
          {"layer_norm_epsilon", nlohmann::json::parse(fmt::format("{}", config.norm_epsilon))},
          {"tie_word_embeddings", config.tied_embeddings},
          {biases_key, config.biases}};
}

struct ModuleName {
  std::string_view ours;
  std::string_view stored;
  bool is_convolution = false;  // GPT-2's Conv1D holds its weight as [inputs, outputs].
};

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

/// `parameter` is "MODULE.KIND" or "blocks.N.MODULE.KIND".
StoredName stored_name(std::string_view parameter) {
  const std::string_view kind = parameter.substr(parameter.rfind('.'));
  std::string_view module = parameter.substr(0, parameter.size() - kind.size());
  std::string name;
  if (constexpr std::string_view blocks = "blocks."; module.starts_with(blocks)) {
    const size_t number_end = module.rfind('.');
    name =
        fmt::format("transformer.h.{}.", module.substr(blocks.size(), number_end - blocks.size()));
    module.remove_prefix(number_end + 1);
  }
  const auto found = std::ranges::find(module_names, module, &ModuleName::ours);
  if (found == module_names.end()) fail("GPT-2 has no place for the parameter {}", parameter);
  return {name.append(found->stored).append(kind), found->is_convolution && kind == ".weight"};
}

/// Older files store the causal mask.
bool is_constant(std::string_view name) {
  return name.ends_with(".attn.bias") || name.ends_with(".attn.masked_bias");
}

}  // namespace

const Family gpt2_family{.model_type = "gpt2",
                         .base_prefix = "transformer.",
                         .read_config = read_config,
                         .write_config = write_config,
                         .stored_name = stored_name,
                         .is_constant = is_constant};

}  // namespace ingot
