// The tables of a model with latent attention and experts.

#include <cmath>
#include <nlohmann/json.hpp>

#include "families/shared/gguf_rope.h"

namespace ingot {
namespace {

constexpr const char* growth_key = "rope.scaling.yarn_log_multiplier";
constexpr const char* epsilon_key = "ingot.latent_norm_epsilon";

/// Older files describe the expanded heads under the usual keys, and newer ones the latent.
void read_head_sizes(const GgufSettings& settings, ModelConfig& config) {
  const auto size_of_heads = [&](const char* key, const char* older_key, int64_t least) {
    const GgufValue older = settings[older_key];
    return (settings[key].present() ? settings[key] : older).integer(least, max_config_size);
  };
  ModelExtras& extras = config.extras;
  extras.plain_key_size =
      size_of_heads("attention.key_length_mla", "attention.key_length", config.head_size + 1) -
      config.head_size;
  extras.latent_value_size =
      size_of_heads("attention.value_length_mla", "attention.value_length", 1);
  // transformers keeps this one at its default, and llama.cpp takes that of the other norms.
  extras.latent_norm_epsilon = settings.positive_or(epsilon_key, config.norm_epsilon);
}

void write_head_sizes(const ModelConfig& config, GgufWriter& out) {
  const ModelExtras& extras = config.extras;
  for (const auto& [key, size] :
       {std::pair<const char*, int64_t>{"attention.head_count_kv", 1},
        {"attention.key_length", extras.latent_rank + config.head_size},
        {"attention.value_length", extras.latent_rank},
        {"attention.key_length_mla", extras.plain_key_size + config.head_size},
        {"attention.value_length_mla", extras.latent_value_size}}) {
    out.metadata.set_integer(out.key(key), size);
  }
  out.metadata.set_number(epsilon_key, extras.latent_norm_epsilon);
}

Settings head_size_settings() {
  Setting query_rank =
      optional_size_setting(&ModelExtras::query_rank, {"q_lora_rank", "attention.q_lora_rank"});
  query_rank.write_json = [](const ModelConfig& config, const JsonWriter& json) {
    const int64_t rank = config.extras.query_rank;
    json["q_lora_rank"] = rank > 0 ? nlohmann::json(rank) : nlohmann::json();
    json.set_integer("num_key_value_heads", config.head_count);
  };
  return {query_rank,
          size_setting(&ModelExtras::latent_rank, {"kv_lora_rank", "attention.kv_lora_rank"}),
          size_setting(&ModelConfig::head_size, {"qk_rope_head_dim", "rope.dimension_count"}),
          size_setting(&ModelExtras::plain_key_size, {"qk_nope_head_dim"}),
          size_setting(&ModelExtras::latent_value_size, {"v_head_dim"}),
          {.read_gguf = read_head_sizes, .write_gguf = write_head_sizes}};
}

/// Where scores grow, llama.cpp leaves YaRN's own gain out of RoPE's amplitude.
Setting growing_rope_setting() {
  const Setting rope = rope_setting();
  return {[=](const JsonValue& json, ModelConfig& config) {
            rope.read_json(json, config);
            const JsonValue growth = rope_member(json, "mscale_all_dim");
            if (growth.number_or(0) != 0)
              config.extras.score_growth = static_cast<float>(read_positive(growth, 1));
          },
          [=](const ModelConfig& config, const JsonWriter& json) {
            rope.write_json(config, json);
            if (config.extras.score_growth != 0)
              set_rope_member(json, "mscale_all_dim", shortest_number(config.extras.score_growth));
          },
          [](const GgufSettings& settings, ModelConfig& config) {
            read_rope(settings, {}, config);
            config.extras.score_growth = 10 * settings.positive_or(growth_key, 0);
            RopeConfig& own = config.rope.value();
            if (config.extras.score_growth != 0)
              own.attention_factor = own.amplitude() / yarn_gain(own, 1);
          },
          [](ModelConfig config, GgufWriter& out) {
            RopeConfig& own = config.rope.value();
            if (own.amplitude() != 1) out.unfollowed.emplace_back("the amplitude of RoPE");
            if (config.extras.score_growth != 0) {
              own.attention_factor = own.amplitude() * yarn_gain(own, 1);
              out.metadata.set_number(out.key(growth_key), config.extras.score_growth / 10);
            }
            write_rope(config, {}, out);
          }};
}

/// The shared experts are one, which is so many times as wide.
Setting shared_experts_setting() {
  constexpr Keys keys{"n_shared_experts", "expert_shared_count"};
  const auto read = [](const auto& count, ModelExtras& extras) {
    extras.shared_expert_width =
        extras.expert_width *
        (count.present() ? count.integer(1, max_config_size / extras.expert_width) : 1);
  };
  const auto count_of = [](const ModelExtras& it) {
    return it.shared_expert_width / it.expert_width;
  };
  return {[=](const JsonValue& json, ModelConfig& config) { read(json[keys.json], config.extras); },
          [=](const ModelConfig& config, const JsonWriter& json) {
            json.set_integer(keys.json, count_of(config.extras));
          },
          [=](const GgufSettings& settings, ModelConfig& config) {
            read(settings[keys.gguf], config.extras);
          },
          [=](const ModelConfig& config, GgufWriter& out) {
            out.metadata.set_integer(out.key(keys.gguf), count_of(config.extras));
          }};
}

Settings latent_settings() {
  const Settings own{
      growing_rope_setting(),
      flag_setting(&ModelExtras::rope_pairs_neighbours,
                   {"rope_interleave", "ingot.rope_pairs_neighbours"}, true),
      unfollowed("the pairs of RoPE",
                 [](const ModelConfig& it) { return !it.extras.rope_pairs_neighbours; }),
      attention_bias_setting(),
      {.write_json =
           [](const ModelConfig& config, const JsonWriter& json) {
             json.set_boolean("attention_bias", config.some_biases.attention_output);
           }},
      unfollowed("the biases",
                 [](const ModelConfig& it) { return it.some_biases.attention_output; }),
      shared_experts_setting(),
      fixed_text("hidden_act", "silu"),
      fixed_text("scoring_func", "sigmoid"),
      fixed_text("topk_method", "noaux_tc"),
      {[](const JsonValue& json, ModelConfig&) {
        if (json["moe_layer_freq"].number_or(1) != 1)
          json["moe_layer_freq"].reject_as_unimplemented();
      }},
      passed_over({"num_key_value_heads", "head_dim", "qk_head_dim", "num_nextn_predict_layers",
                   "num_mtp_layers", "first_k_dense_replace", "aux_loss_alpha", "seq_aux",
                   "ep_size"}),
  };
  return stack_settings({.has_json_default = false}) + dense_settings() + head_size_settings() +
         expert_size_settings("n_routed_experts") + sigmoid_routing_settings() + own;
}

// One matrix has, for each head in turn, the rows that give its key and those that give its value.

void as_values(const ModelConfig& config, Arrangement& arrangement) {
  const ModelExtras& extras = config.extras;
  const int64_t period = extras.plain_key_size + extras.latent_value_size;
  set_share(arrangement, {config.head_count * period, extras.latent_rank},
            {period, extras.plain_key_size, extras.latent_value_size});
}

/// Ours are transposed.
void as_keys(const ModelConfig& config, Arrangement& arrangement) {
  const int64_t rank = config.extras.latent_rank;
  const int64_t period = config.extras.plain_key_size + config.extras.latent_value_size;
  arrangement.shape = {config.head_count * period, rank};
  arrangement.step = rank;
  arrangement.share = [=](int64_t row) { return row / rank * period * rank + row % rank; };
}

TensorRules latent_tensors() {
  return rotary_tensors() + expert_tensors() +
         TensorRules{
             {"query_latent", "self_attn.q_a_proj", "attn_q_a"},
             {"query_latent_norm", "self_attn.q_a_layernorm", "attn_q_a_norm"},
             {"query_expansion", "self_attn.q_b_proj", "attn_q_b"},
             {"latent", "self_attn.kv_a_proj_with_mqa", "attn_kv_a_mqa"},
             {"latent_norm", "self_attn.kv_a_layernorm", "attn_kv_a_norm"},
             {"latent_keys", "self_attn.kv_b_proj", "attn_k_b", as_keys},
             {"latent_values", "self_attn.kv_b_proj", "attn_v_b", as_values},
             {"shared_gate", "mlp.shared_experts.gate_proj", "ffn_gate_shexp"},
             {"shared_up", "mlp.shared_experts.up_proj", "ffn_up_shexp"},
             {"shared_down", "mlp.shared_experts.down_proj", "ffn_down_shexp"},
         };
}

Layer layer(const ModelConfig& config, int64_t index) {
  const ModelExtras& extras = config.extras;
  const RopeConfig& rope = config.rope.value();
  const double gain = yarn_gain(rope, extras.score_growth);
  const LatentAttentionSpec attention{
      .head_count = config.head_count,
      .query_rank = extras.query_rank,
      .latent_rank = extras.latent_rank,
      .plain_size = extras.plain_key_size,
      .value_size = extras.latent_value_size,
      .scale =
          static_cast<float>(gain * gain / std::sqrt(extras.plain_key_size + config.head_width())),
      .rope = rope_of(config, rope),
      .pairs_neighbours = extras.rope_pairs_neighbours,
      .norm_epsilon = extras.latent_norm_epsilon,
      .has_bias = config.some_biases.attention_output};
  return layer_of(config, attention, feed_forward_of(config, index, sigmoid_experts_of(config)));
}

std::vector<std::string> spare_tensors(const ModelConfig& config, FileFormat format) {
  if (format == FileFormat::gguf) return {};
  return {"layers." + std::to_string(config.layer_count) + "."};
}

}  // namespace

ModelConfig latent_defaults(int64_t context) {
  ModelConfig config = rotary_defaults(context);
  config.head_size = 64;
  config.extras = {.latent_rank = 512,
                   .rope_pairs_neighbours = true,
                   .normalises_choices = true,
                   .has_choice_biases = true};
  return config;
}

Family latent_model(Family::Names names, ModelConfig defaults, Setting dense_layers) {
  return {.names = names,
          .defaults = std::move(defaults),
          .settings = latent_settings() + Settings{std::move(dense_layers)},
          .tensors = latent_tensors(),
          .layer = layer,
          .spare_tensors = spare_tensors,
          .other_tensors = joined_gguf_experts() +
                           TensorRules{{"latent_keys", "", "attn_kv_b", {}, as_keys},
                                       {"latent_values", "", "attn_kv_b", {}, as_values}}};
}

}  // namespace ingot
