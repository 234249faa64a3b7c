#include <nlohmann/json.hpp>

#include "families/shared/tables.h"

namespace ingot {
namespace {

void read_attention(const JsonValue& json, ModelConfig& config) {
  const auto size_or = [&](const char* key, int64_t fallback) {
    return json[key].present() ? json[key].integer(1, max_config_size) : fallback;
  };
  // The file gives the window of both sides together.
  config.window = size_or("local_attention", 128) / 2 + 1;
  const int64_t period = size_or("global_attn_every_n_layers", 3);
  config.layer_kinds = read_layer_kinds(json, config.layer_count, LayerKind::sliding_attention);
  for (auto i = std::ssize(config.layer_kinds); i < config.layer_count; ++i)
    config.layer_kinds.push_back(i % period == 0 ? LayerKind::attention
                                                 : LayerKind::sliding_attention);

  const auto read = [&](const char* kind, const char* older_key, RopeConfig& rope) {
    const JsonValue own = json["rope_parameters"][kind];
    if (own["rope_type"].text_or("default") != "default")
      own["rope_type"].reject_as_unimplemented();
    rope.theta = read_positive(own["rope_theta"], read_positive(json[older_key], rope.theta));
  };
  read("full_attention", "global_rope_theta", *config.rope);
  read("sliding_attention", "local_rope_theta", *config.extras.sliding_rope);

  const JsonValue pooling = json["classifier_pooling"];
  config.extras.scores_mean = pooling.text_or("cls") == "mean";
  if (!config.extras.scores_mean && pooling.text_or("cls") != "cls")
    pooling.reject_as_unimplemented();
}

void write_attention(const ModelConfig& config, const JsonWriter& json) {
  json.set_integer("local_attention", 2 * (config.window - 1));
  write_layer_kinds(config, json);
  json["global_rope_theta"] = config.rope.value().theta;
  json["local_rope_theta"] = config.extras.sliding_rope.value().theta;
  json.set_text("classifier_pooling", config.extras.scores_mean ? "mean" : "cls");
}

Layer layer(const ModelConfig& config, int64_t index) {
  AttentionSpec attention = attention_of(config, index);
  if (attention.window > 0) attention.rope = rope_of(config, config.extras.sliding_rope.value());
  DenseSpec dense = dense_of(config);
  dense.is_packed = true;
  Layer branches = layer_of(config, attention, dense);
  // The embeddings have just had theirs.
  if (index == 0) branches[0].before.reset();
  return branches;
}

void finish(const ModelConfig& config, Blueprint& blueprint) {
  blueprint.input.norm = norm_of(config, "input_norm");
  if (config.extras.label_count == 0) return;
  blueprint.scores = {config.extras.label_count, config.extras.has_score_bias,
                      norm_of(config, "score_norm")};
}

std::vector<std::string> spare_tensors(const ModelConfig& config, FileFormat) {
  if (config.extras.label_count > 0) return {};
  return {"head.", "decoder.", "classifier."};
}

}  // namespace

Family modernbert_family() {
  ModelConfig defaults{.vocabulary_size = 50368,
                       .context = 8192,
                       .layer_count = 22,
                       .feed_forward_width = 1152,
                       .activation = Activation::gelu,
                       .biases = false,
                       .rope = RopeConfig{.theta = 160000},
                       .gated_feed_forward = true};
  defaults.extras.is_encoder = true;
  defaults.extras.has_score_bias = false;
  defaults.extras.sliding_rope = RopeConfig{};
  const Settings own{
      activation_setting("hidden_activation"),
      number_setting(&ModelConfig::norm_epsilon, {"norm_eps"}),
      attention_bias_setting(),
      flag_setting(&SomeBiases::feed_forward, {"mlp_bias"}),
      flag_setting(&ModelExtras::has_norm_biases, {"norm_bias"}),
      flag_setting(&ModelExtras::has_score_bias, {"classifier_bias"}),
      fixed_text("classifier_activation", "gelu"),
      unimplemented("rope_scaling"),
      no_padding_setting(),
      {read_attention, write_attention},
      score_setting("ModernBertForSequenceClassification"),
      passed_over({"decoder_bias", "deterministic_flash_attn", "initializer_cutoff_factor",
                   "layer_norm_eps", "position_embedding_type", "reference_compile",
                   "repad_logits_with_grad", "sparse_prediction", "sparse_pred_ignore_index"}),
  };
  return {.names = {"modernbert", "", "ModernBertModel"},
          .defaults = defaults,
          .settings = encoder_size_settings() + own,
          .tensors = {{"tokens", "model.embeddings.tok_embeddings"},
                      {"input_norm", "model.embeddings.norm"},
                      {"final_norm", "model.final_norm"},
                      {"score_hidden", "head.dense"},
                      {"score_norm", "head.norm"},
                      {"score_output", "classifier"},
                      {"attention_norm", "attn_norm"},
                      {"query_key_value", "attn.Wqkv"},
                      {"attention_output", "attn.Wo"},
                      {"feed_forward_norm", "mlp_norm"},
                      {"gate_up", "mlp.Wi"},
                      {"down", "mlp.Wo"}},
          .layer = layer,
          .spare_tensors = spare_tensors,
          .finish = finish};
}

}  // namespace ingot
