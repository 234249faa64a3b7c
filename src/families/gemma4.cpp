#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <nlohmann/json.hpp>
#include <ranges>

#include "core/error.h"
#include "families/shared/gguf_rope.h"

namespace ingot {
namespace {

constexpr const char* pattern_key = "attention.sliding_window_pattern";
/// A GGUF stops a pair from turning by dividing its frequency by this.
constexpr float standstill = 1e30F;

bool is_full(const ModelConfig& config, int64_t layer) {
  return config.kind_of(layer) == LayerKind::attention;
}
int64_t first_borrower(const ModelConfig& config) {
  return config.layer_count - config.extras.borrowing_layer_count;
}

int64_t key_heads_of(const ModelConfig& config, int64_t layer) {
  const int64_t full = config.extras.full_key_value_head_count;
  return is_full(config, layer) && full > 0 ? full : config.key_value_heads();
}

int64_t inner_width_of(const ModelConfig& config, int64_t layer) {
  return config.inner_width() *
         (config.extras.widens_borrowing_layers && layer >= first_borrower(config) ? 2 : 1);
}

/// The layers without a window turn only their fastest pairs.
int64_t turning_pairs(const ModelConfig& config) {
  return static_cast<int64_t>(config.extras.rotary_share *
                              static_cast<double>(config.extras.full_head_size) / 2);
}

// ---- config.json ----

/// transformers 5 spells out for each layer what published configs say once.
void read_json_full_heads(const JsonValue& json, ModelConfig& config) {
  ModelExtras& extras = config.extras;
  const auto size_or = [](const JsonValue& it, int64_t usual) {
    return it.present() ? it.integer(1, max_config_size) : usual;
  };
  extras.full_head_size = size_or(json["global_head_dim"], extras.full_head_size);
  const int64_t stated_count = size_or(json["num_global_key_value_heads"], 0);
  if (extras.full_keys_are_values) extras.full_key_value_head_count = stated_count;
  const JsonValue by_layer = json["per_layer_config"];
  if (!has_key(json, "per_layer_config")) return;

  std::vector<std::pair<int64_t, int64_t>> heads(config.layer_count,
                                                 {config.head_width(), config.key_value_heads()});
  for (const auto& [name, ignored] : by_layer.members()) {
    int64_t layer = -1;
    std::from_chars(name.data(), name.data() + name.size(), layer);
    if (layer < 0 || layer >= config.layer_count)
      by_layer[name].reject("but there is no such layer");
    heads[layer] = {size_or(by_layer[name]["head_dim"], heads[layer].first),
                    size_or(by_layer[name]["num_key_value_heads"], heads[layer].second)};
  }
  std::tie(extras.full_head_size, extras.full_key_value_head_count) = heads.back();
  for (int64_t layer = 0; layer < config.layer_count; ++layer) {
    if (heads[layer] != (is_full(config, layer)
                             ? heads.back()
                             : std::pair(config.head_width(), config.key_value_heads())))
      by_layer.reject("but only the layers without a window may differ, all alike");
  }
}

void write_json_full_heads(const ModelConfig& config, const JsonWriter& json) {
  const int64_t count = key_heads_of(config, config.layer_count - 1);
  json.set_integer("global_head_dim", config.extras.full_head_size);
  json.set_integer("num_global_key_value_heads", count);
  for (int64_t layer = 0; layer < config.layer_count; ++layer) {
    if (is_full(config, layer))
      json["per_layer_config"][std::to_string(layer)] = {{"head_dim", config.extras.full_head_size},
                                                         {"num_key_value_heads", count}};
  }
}

void read_json_ropes(const JsonValue& json, ModelConfig& config) {
  if (!json["rope_parameters"].present()) return;
  const auto read = [&](const char* kind, bool may_be_partial, RopeConfig& rope) {
    const JsonValue own = json["rope_parameters"][kind];
    const std::string type = own["rope_type"].text_or("default");
    if (type != "default" && !(may_be_partial && type == "proportional"))
      own["rope_type"].reject_as_unimplemented();
    if (own["factor"].number_or(1) != 1) own["factor"].reject_as_unimplemented();
    rope.theta = read_positive(own["rope_theta"], rope.theta);
    const double share = type == "default" ? 1 : read_positive(own["partial_rotary_factor"], 1);
    if (share > 1) own["partial_rotary_factor"].reject("but should be at most 1");
    return share;
  };
  read("sliding_attention", false, config.extras.sliding_rope.value());
  config.extras.rotary_share = read("full_attention", true, config.rope.value());
}

void write_json_ropes(const ModelConfig& config, const JsonWriter& json) {
  json["rope_parameters"] = {
      {"sliding_attention",
       {{"rope_type", "default"}, {"rope_theta", config.extras.sliding_rope.value().theta}}},
      {"full_attention",
       {{"rope_type", "proportional"},
        {"partial_rotary_factor", config.extras.rotary_share},
        {"rope_theta", config.rope.value().theta}}}};
}

void read_json_rest(const JsonValue& json, ModelConfig& config) {
  const JsonValue rows = json["vocab_size_per_layer_input"];
  if (config.extras.layer_input_width > 0 && rows.present() &&
      rows.integer(0, max_config_size) != config.vocabulary_size)
    rows.reject("but should be the size of the vocabulary");
  if (json["final_logit_softcapping"].present())
    config.extras.logit_cap = static_cast<float>(read_positive(json["final_logit_softcapping"], 1));
  if (!json["enable_moe_block"].boolean_or(false)) config.extras.expert_count = 0;
}

void write_json_rest(const ModelConfig& config, const JsonWriter& json) {
  json.set_integer("vocab_size_per_layer_input", config.vocabulary_size);
  if (config.extras.logit_cap != 0)
    json.set_number("final_logit_softcapping", config.extras.logit_cap);
  json.set_boolean("enable_moe_block", has_experts(config));
}

// ---- GGUF ----

/// One number for all layers, or a list with one for each.
std::vector<int64_t> read_by_layer(const GgufValue& value, const ModelConfig& config) {
  if (!value.is_list()) return std::vector(config.layer_count, value.integer(1, max_config_size));
  if (std::cmp_not_equal(value.size(), config.layer_count))
    value.reject("but should have one entry for each layer");
  return value.integers(1, max_config_size);
}

void read_gguf_layers(const GgufSettings& settings, ModelConfig& config) {
  ModelExtras& extras = config.extras;
  const std::vector<int64_t> counts = read_by_layer(settings["attention.head_count_kv"], config);
  const std::vector<int64_t> widths = read_by_layer(settings["feed_forward_length"], config);
  config.feed_forward_width = widths.front();
  extras.widens_borrowing_layers = widths.back() != widths.front();
  for (int64_t layer = config.layer_count; layer-- > 0;) {
    (is_full(config, layer) ? extras.full_key_value_head_count : config.key_value_head_count) =
        counts[layer];
    if (is_full(config, layer))
      extras.full_keys_are_values =
          settings.find(fmt::format("blk.{}.attn_v.weight", layer)) == nullptr;
  }
  for (int64_t layer = 0; layer < config.layer_count; ++layer) {
    if (counts[layer] != key_heads_of(config, layer))
      settings["attention.head_count_kv"].reject_as_unimplemented();
    if (widths[layer] != inner_width_of(config, layer))
      settings["feed_forward_length"].reject_as_unimplemented();
  }
  extras.logit_cap = settings.positive_or("final_logit_softcapping", 0);
}

/// The last earlier layer of its kind with keys of its own, or -1.
int64_t lender_of(const ModelConfig& config, int64_t layer) {
  int64_t lender = first_borrower(config) - 1;
  while (lender >= 0 && config.kind_of(lender) != config.kind_of(layer)) --lender;
  return std::max<int64_t>(lender, -1);
}

void write_gguf_layers(const ModelConfig& config, GgufWriter& out) {
  const auto write = [&](const char* key, const auto& value_of) {
    std::vector<int32_t> values(config.layer_count);
    for (int64_t layer = 0; layer < config.layer_count; ++layer)
      values[layer] = static_cast<int32_t>(value_of(config, layer));
    out.metadata.set_integers(out.key(key), values);
  };
  write(pattern_key, std::not_fn(is_full));
  write("attention.head_count_kv", key_heads_of);
  write("feed_forward_length", inner_width_of);
  out.metadata.set_number(out.key("final_logit_softcapping"), config.extras.logit_cap);
  // llama.cpp takes the last layer that lends to be one without a window, after one with.
  const int64_t first = first_borrower(config);
  if (first < config.layer_count &&
      (first < 2 || !is_full(config, first - 1) || is_full(config, first - 2)))
    out.unfollowed.emplace_back("the layers that share keys and values");
}

void read_gguf_ropes(const GgufSettings& settings, ModelConfig& config) {
  const int64_t size = config.extras.full_head_size;
  config.rope = {.theta = settings.positive_or("rope.freq_base", 10000)};
  config.extras.sliding_rope = {.theta = settings.positive_or("rope.freq_base_swa", 10000)};
  const std::vector<float> divisors = read_rope_divisors(settings, gguf_rope_divisors, size);
  const auto stop = std::ranges::find_if(divisors, [](float it) { return it != 1; });
  if (std::any_of(stop, divisors.end(), [](float it) { return it < standstill / 2; }))
    fail("{}: {} may only stop the slowest pairs", settings.file().name(), gguf_rope_divisors);
  const int64_t pair_count = divisors.empty() ? size / 2 : stop - divisors.begin();
  double& share = config.extras.rotary_share;
  share = static_cast<double>(2 * pair_count) / static_cast<double>(size);
  if (turning_pairs(config) < pair_count) share = std::nextafter(share, 1.0);
}

void write_gguf_ropes(const ModelConfig& config, GgufWriter& out) {
  out.metadata.set_number(out.key("rope.freq_base"), config.rope.value().theta);
  out.metadata.set_number(out.key("rope.freq_base_swa"), config.extras.sliding_rope.value().theta);
  std::vector<float> divisors(turning_pairs(config), 1);
  divisors.resize(config.extras.full_head_size / 2, standstill);
  out.rope_tensors[std::string(gguf_rope_divisors)] = divisors;
}

/// A GGUF gives a head's size three times.
Setting head_size_setting(const Field<int64_t>& field, const std::string& suffix) {
  const std::string key = "attention.key_length" + suffix;
  const std::array repeats{"attention.value_length" + suffix, "rope.dimension_count" + suffix};
  return {.read_gguf =
              [=](const GgufSettings& settings, ModelConfig& config) {
                field(config) = settings[key].integer(1, max_config_size);
                for (const std::string& repeat : repeats)
                  settings.require(repeat, static_cast<double>(field(config)));
              },
          .write_gguf =
              [=](const ModelConfig& config, GgufWriter& out) {
                for (const std::string& each : {key, repeats[0], repeats[1]})
                  out.metadata.set_integer(out.key(each), field.value_in(config));
              }};
}

/// llama.cpp has no key for it. The published models that have it lack embeddings for each layer.
Setting sight_setting() {
  constexpr Keys keys{"use_bidirectional_attention", "ingot.sees_pictures"};
  const auto is_usual = [](const ModelConfig& it) { return it.extras.layer_input_width == 0; };
  return {[=](const JsonValue& json, ModelConfig& config) {
            if (json[keys.json].text_or("vision") != "vision")
              json[keys.json].reject_as_unimplemented();
            config.extras.sees_pictures = json[keys.json].present();
          },
          [=](const ModelConfig& config, const JsonWriter& json) {
            if (config.extras.sees_pictures) json.set_text(keys.json, "vision");
          },
          [=](const GgufSettings& settings, ModelConfig& config) {
            config.extras.sees_pictures = settings[keys.gguf].boolean_or(is_usual(config));
          },
          [=](const ModelConfig& config, GgufWriter& out) {
            if (config.extras.sees_pictures != is_usual(config))
              out.metadata.set_boolean(out.key(keys.gguf), config.extras.sees_pictures);
          }};
}

Settings settings() {
  Setting kinds = layer_period_setting({.other = LayerKind::sliding_attention,
                                        .usual = 6,
                                        .keys = {.gguf = pattern_key},
                                        .gguf_list_key = pattern_key});
  kinds.write_gguf = {};
  const Settings experts{
      size_setting(&ModelExtras::chosen_expert_count, {"top_k_experts", "expert_used_count"},
                   {.has_json_default = false}),
      size_setting(
          &ModelExtras::expert_width,
          {"moe_intermediate_size", "expert_feed_forward_length", "expert_intermediate_size"},
          {.has_json_default = false}),
      {[](const JsonValue& json, ModelConfig& config) {
        if (config.activation != Activation::gelu_tanh)
          json["hidden_activation"].reject("which is not implemented with experts");
      }},
  };
  return stack_settings({}) +
         Settings{
             size_setting(&ModelConfig::head_size, {"head_dim"}),
             size_setting(&ModelConfig::key_value_head_count, {"num_key_value_heads"}),
             size_setting(&ModelConfig::feed_forward_width, {"intermediate_size"}),
             head_size_setting(&ModelConfig::head_size, "_swa"),
             head_size_setting(&ModelExtras::full_head_size, ""),
             rms_epsilon_setting(),
             activation_setting("hidden_activation"),
             attention_bias_setting(),
             unfollowed("the biases",
                        [](const ModelConfig& it) { return it.some_biases.attention_output; }),
             kinds,
             {[](const JsonValue&, ModelConfig& config) {
               config.layer_kinds.back() = LayerKind::attention;
             }},
             size_setting(&ModelConfig::window, {"sliding_window", "attention.sliding_window"}),
             flag_setting(&ModelExtras::full_keys_are_values, {"attention_k_eq_v"}),
             flag_setting(&ModelExtras::widens_borrowing_layers, {"use_double_wide_mlp"}),
             optional_size_setting(&ModelExtras::borrowing_layer_count,
                                   {"num_kv_shared_layers", "attention.shared_kv_layers"}),
             optional_size_setting(
                 &ModelExtras::layer_input_width,
                 {"hidden_size_per_layer_input", "embedding_length_per_layer_input"}),
             optional_size_setting(&ModelExtras::expert_count, {"num_experts", "expert_count"}),
             {read_json_full_heads, write_json_full_heads, read_gguf_layers, write_gguf_layers},
             {read_json_ropes, write_json_ropes, read_gguf_ropes, write_gguf_ropes},
             {read_json_rest, write_json_rest},
             passed_over({"top_k_experts", "moe_intermediate_size", "expert_intermediate_size"},
                         {"expert_used_count", "expert_feed_forward_length"}),
         } +
         only_if(has_experts, experts);
}

// ---- Layers ----

AttentionSpec attention_in(const ModelConfig& config, int64_t index) {
  ModelConfig own = config;
  own.extras.rotary_share = 1;
  own.key_value_head_count = key_heads_of(config, index);
  if (is_full(config, index)) own.head_size = config.extras.full_head_size;
  if (!is_full(config, index)) own.rope = config.extras.sliding_rope;
  if (own.head_count % own.key_value_head_count != 0)
    fail("{} heads cannot share {} key and value heads evenly", own.head_count,
         own.key_value_head_count);

  AttentionSpec spec = attention_of(own, index);
  spec.scale = 1;
  spec.norms_values = true;
  if (config.extras.sees_pictures && !is_full(config, index)) spec.sight = Sight::pictures;
  if (is_full(config, index)) {
    std::ranges::fill(spec.rope.frequencies | std::views::drop(turning_pairs(config)), 0);
    if (config.extras.full_keys_are_values) spec.projected = ProjectedHeads::keys;
  }
  const int64_t lender = lender_of(config, index);
  spec.lends = lender == index && first_borrower(config) < config.layer_count;
  if (index < first_borrower(config)) return spec;
  if (lender < 0)
    fail("layer {} shares keys and values, and no earlier layer of its kind has any", index);
  spec.projected = ProjectedHeads::none;
  spec.lender = lender * (config.extras.layer_input_width > 0 ? 3 : 2);
  return spec;
}

Branch feed_forward_in(const ModelConfig& config, int64_t index) {
  DenseSpec dense = dense_of(config);
  dense.inner_width = inner_width_of(config, index);
  const NormSpec before = norm_of(config, "feed_forward_norm");
  const NormSpec after = norm_of(config, "feed_forward_output_norm");
  if (!has_experts(config)) return {dense, before, after};
  ExpertsSpec experts = experts_of(config);
  experts.curve = ExpertCurve::geglu;
  experts.input_norm = norm_of(config, "experts_norm");
  return {SideBySideSpec{before, dense, norm_of(config, "dense_output_norm"), experts,
                         norm_of(config, "experts_output_norm")},
          {},
          after};
}

Layer layer(const ModelConfig& config, int64_t index) {
  Layer branches{{attention_in(config, index), norm_of(config, "attention_norm"),
                  norm_of(config, "attention_output_norm")},
                 feed_forward_in(config, index)};
  if (const int64_t width = config.extras.layer_input_width; width > 0)
    branches.push_back({LayerEmbeddingSpec{width, config.activation},
                        {},
                        norm_of(config, "embedding_output_norm")});
  branches.back().scales_stream = true;
  return branches;
}

/// Published files have weights for the keys and values that layers borrow.
std::vector<std::string> spare_tensors(const ModelConfig& config, FileFormat format) {
  std::vector<std::string> names;
  for (int64_t layer = std::max<int64_t>(first_borrower(config), 0); layer < config.layer_count;
       ++layer) {
    for (const char* kind : {"k", "v"}) {
      names.push_back(format == FileFormat::gguf
                          ? fmt::format("blk.{}.attn_{}", layer, kind)
                          : fmt::format("layers.{}.self_attn.{}_", layer, kind));
    }
  }
  return names;
}

}  // namespace

Family gemma4_family() {
  ModelConfig defaults = four_norm_defaults();
  defaults.vocabulary_size = 262144;
  defaults.layer_count = 30;
  defaults.window = 512;
  defaults.extras.rotary_share = 0.25;
  defaults.extras.full_head_size = 512;
  defaults.extras.layer_input_width = 256;
  defaults.extras.normalises_choices = true;

  const TensorRules tensors{
      {"stream.scale", "layer_scalar", "layer_output_scale.weight"},
      {"layer_tokens", "model.embed_tokens_per_layer", "per_layer_token_embd"},
      {"layer_projection", "model.per_layer_model_projection", "per_layer_model_proj"},
      {"layer_projection_norm", "model.per_layer_projection_norm", "per_layer_proj_norm"},
      {"embedding_gate", "per_layer_input_gate", "inp_gate"},
      {"embedding_output", "per_layer_projection", "proj"},
      {"embedding_output_norm", "post_per_layer_input_norm", "post_norm"},
      {"dense_output_norm", "post_feedforward_layernorm_1", "post_ffw_norm_1"},
      {"experts_norm", "pre_feedforward_layernorm_2", "pre_ffw_norm_2"},
      {"experts_output_norm", "post_feedforward_layernorm_2", "post_ffw_norm_2"},
      {"router", "router.proj", "ffn_gate_inp"},
      {"router_norm.weight", "router.scale", "ffn_gate_inp.scale"},
      {"experts.factors", "router.per_expert_scale", "ffn_down_exps.scale"},
      {"experts_gate.weight", "experts.gate_up_proj", "ffn_gate_exps.weight", gate_of_experts},
      {"experts_up.weight", "experts.gate_up_proj", "ffn_up_exps.weight", up_of_experts},
      {"experts_down.weight", "experts.down_proj", "ffn_down_exps.weight"},
  };
  return {.names = {"gemma4_text", "gemma4", "Gemma4ForCausalLM"},
          .defaults = defaults,
          .settings = settings() + Settings{sight_setting()},
          .tensors = rotary_tensors() + four_norm_tensors({}) + tensors,
          .layer = layer,
          .whole =
              Family::Whole{
                  "gemma4", {"model.language_model.", "language_model."}, "model.language_model."},
          .unused_prefixes = {"vision_tower.", "audio_tower.", "embed_vision.", "embed_audio."},
          .spare_tensors = spare_tensors,
          .other_tensors = joined_gguf_experts(),
          .towers = {.pictures = PictureTower::pooled, .projector = "gemma4v", .hears = true}};
}

}  // namespace ingot
