#include <nlohmann/json.hpp>

#include "families/shared/tables.h"
#include "model/config_file.h"

namespace ingot {
namespace {

constexpr int64_t max_labels = 1 << 16;
constexpr const char* older_activation_key = "sbert_ce_default_activation_function";

bool read_squashing(const JsonValue& json, int64_t label_count) {
  const JsonValue older = json[older_activation_key];
  const JsonValue newer = json["sentence_transformers"]["activation_fn"];
  const JsonValue name = newer.present() ? newer : older;
  if (!name.present()) return label_count == 1;
  if (!name.text().ends_with(".Sigmoid") && !name.text().ends_with(".Identity"))
    name.reject_as_unimplemented();
  return name.text().ends_with(".Sigmoid");
}

/// The positions count on from the padding token's id, and the file's number includes those before.
Setting offset_setting() {
  return {[](const JsonValue& json, ModelConfig& config) {
            const JsonValue padding = json["pad_token_id"];
            config.extras.position_offset =
                1 + (padding.present() ? padding.integer(0, config.context - 2) : 1);
            config.context -= config.extras.position_offset;
          },
          [](const ModelConfig& config, const JsonWriter& json) {
            json.set_integer("pad_token_id", config.extras.position_offset - 1);
            json.set_integer("max_position_embeddings",
                             config.context + config.extras.position_offset);
          }};
}

Layer layer(const ModelConfig& config, int64_t index) {
  return {{.part = attention_of(config, index), .on_sum = norm_of(config, "attention_norm")},
          {.part = dense_of(config), .on_sum = norm_of(config, "feed_forward_norm")}};
}

void finish(const ModelConfig& config, Blueprint& blueprint) {
  blueprint.input.position_offset = config.extras.position_offset;
  blueprint.input.type_count = config.extras.type_count;
  blueprint.input.norm = norm_of(config, "input_norm");
  blueprint.last.reset();
  if (config.extras.label_count > 0) blueprint.scores = {config.extras.label_count};
}

std::vector<std::string> spare_tensors(const ModelConfig& config, FileFormat) {
  if (config.extras.label_count == 0) return {"pooler.", "classifier.", "qa_outputs."};
  return config.extras.position_offset > 0 ? std::vector<std::string>{"pooler."}
                                           : std::vector<std::string>{};
}

}  // namespace

Setting score_setting(std::string_view scoring_class) {
  return {[](const JsonValue& json, ModelConfig& config) {
            ModelExtras& extras = config.extras;
            extras.is_bare = !has_class(json, "ForSequenceClassification");
            if (extras.is_bare) return;
            const JsonValue labels = json["id2label"];
            extras.label_count = labels.present() ? std::ssize(labels.members()) : 2;
            if (extras.label_count < 1 || extras.label_count > max_labels)
              labels.reject_as_unimplemented();
            extras.squashes_scores = read_squashing(json, extras.label_count);
          },
          [=](const ModelConfig& config, const JsonWriter& json) {
            if (config.extras.label_count == 0) return;
            json["architectures"] = nlohmann::json::array({scoring_class});
            for (int64_t i = 0; i < config.extras.label_count; ++i)
              json["id2label"][std::to_string(i)] = "LABEL_" + std::to_string(i);
            json.set_text(older_activation_key, config.extras.squashes_scores
                                                    ? "torch.nn.modules.activation.Sigmoid"
                                                    : "torch.nn.modules.linear.Identity");
          }};
}

Family post_norm_encoder(Family::Names names, bool counts_from_padding) {
  ModelConfig defaults{.vocabulary_size = 30522,
                       .context = 512,
                       .feed_forward_width = 3072,
                       .activation = Activation::gelu,
                       .norm_epsilon = 1e-12F,
                       .packed_projections = false};
  defaults.extras.is_encoder = true;
  defaults.extras.type_count = 2;
  defaults.extras.position_offset = counts_from_padding ? 2 : 0;

  Settings settings =
      encoder_size_settings() +
      Settings{size_setting(&ModelExtras::type_count, {"type_vocab_size"}),
               activation_setting("hidden_act"),
               number_setting(&ModelConfig::norm_epsilon, {"layer_norm_eps"}),
               fixed_text("position_embedding_type", "absolute"),
               passed_over({"hidden_dropout_prob", "attention_probs_dropout_prob", "output_past",
                            "directionality", "pooler_fc_size", "pooler_num_attention_heads",
                            "pooler_num_fc_layers", "pooler_size_per_head", "pooler_type"})};
  if (counts_from_padding) settings.push_back(offset_setting());
  return {.names = names,
          .defaults = defaults,
          .settings = settings,
          .tensors = {{"query", "attention.self.query"},
                      {"key", "attention.self.key"},
                      {"value", "attention.self.value"},
                      {"attention_output", "attention.output.dense"},
                      {"attention_norm", "attention.output.LayerNorm"},
                      {"up", "intermediate.dense"},
                      {"down", "output.dense"},
                      {"feed_forward_norm", "output.LayerNorm"}},
          .layer = layer,
          .unused_prefixes = {"cls.", "lm_head."},
          .spare_tensors = spare_tensors,
          .other_tensors = {{"input_norm.weight", "embeddings.LayerNorm.gamma"},
                            {"input_norm.bias", "embeddings.LayerNorm.beta"},
                            {"attention_norm.weight", "attention.output.LayerNorm.gamma"},
                            {"attention_norm.bias", "attention.output.LayerNorm.beta"},
                            {"feed_forward_norm.weight", "output.LayerNorm.gamma"},
                            {"feed_forward_norm.bias", "output.LayerNorm.beta"}},
          .finish = finish};
}

Settings encoder_size_settings() {
  return {size_setting(&ModelConfig::vocabulary_size, {"vocab_size"}),
          size_setting(&ModelConfig::context, {"max_position_embeddings"}),
          size_setting(&ModelConfig::width, {"hidden_size"}),
          size_setting(&ModelConfig::layer_count, {"num_hidden_layers"}, {.most = max_layers}),
          size_setting(&ModelConfig::head_count, {"num_attention_heads"}),
          size_setting(&ModelConfig::feed_forward_width, {"intermediate_size"}),
          fixed_flag("is_decoder", false),
          passed_over({"tie_word_embeddings"})};
}

}  // namespace ingot
