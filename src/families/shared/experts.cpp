// The settings of a mixture of experts.

#include <algorithm>
#include <numeric>

#include "core/error.h"
#include "families/shared/tables.h"

namespace ingot {
namespace {

constexpr const char* dense_layers_key = "ingot.dense_layers";
constexpr const char* leading_dense_key = "leading_dense_block_count";
constexpr int64_t sigmoid_gating = 2;

std::vector<int64_t> first_layers(int64_t count, const ModelConfig& config) {
  std::vector<int64_t> layers(std::min(count, config.layer_count));
  std::iota(layers.begin(), layers.end(), 0);
  return layers;
}

void read_dense_layers(const JsonValue& json, ModelConfig& config) {
  const JsonValue stated = json["decoder_sparse_step"];
  const int64_t step = stated.present() ? stated.integer(1, max_layers) : 1;
  std::set<int64_t> listed;
  for (const JsonValue& layer : json["mlp_only_layers"].items())
    listed.insert(layer.integer(0, max_layers));
  for (int64_t layer = 0; layer < config.layer_count; ++layer) {
    if (listed.contains(layer) || (layer + 1) % step != 0)
      config.extras.dense_layers.push_back(layer);
  }
}

void read_listed_layers(const GgufSettings& settings, ModelConfig& config) {
  config.extras.dense_layers = settings[dense_layers_key].integers(0, config.layer_count - 1);
}

void write_listed_layers(const ModelConfig& config, GgufWriter& out) {
  const std::vector<int64_t>& layers = config.extras.dense_layers;
  if (layers.empty()) return;
  out.metadata.set_integers(dense_layers_key, std::vector<int32_t>(layers.begin(), layers.end()));
  out.unfollowed.emplace_back("the layers without experts");
}

/// Where a GGUF lacks it, or has 0, it is 1.
Setting group_setting(const Field<int64_t>& field, Keys keys) {
  Setting setting = size_setting(field, keys);
  setting.read_gguf = [=](const GgufSettings& settings, ModelConfig& config) {
    field(config) = settings[keys.gguf].number_or(0) != 0 ? settings.size_or(keys.gguf, 1) : 1;
  };
  return setting;
}

}  // namespace

Settings expert_size_settings(std::string_view count, Keys width) {
  return {
      size_setting(&ModelExtras::expert_count,
                   {count, "expert_count",
                    count == "num_local_experts" ? "num_experts" : "num_local_experts"}),
      size_setting(&ModelExtras::chosen_expert_count, {"num_experts_per_tok", "expert_used_count"}),
      size_setting(&ModelExtras::expert_width, width)};
}

Settings balancing_settings() {
  return {flag_setting(&ModelExtras::balances_experts, {"output_router_logits"}),
          {[](const JsonValue& json, ModelConfig& config) {
             const JsonValue weight = json["router_aux_loss_coef"];
             float& own = config.extras.balancing_weight;
             own = weight.number_or(own) == 0 ? 0 : static_cast<float>(read_positive(weight, own));
           },
           [](const ModelConfig& config, const JsonWriter& json) {
             json.set_number("router_aux_loss_coef", config.extras.balancing_weight);
           }}};
}

Settings expert_settings() {
  return expert_size_settings("num_experts") + Settings{fixed_text("hidden_act", "silu")} +
         balancing_settings();
}

Settings normalising_settings() {
  return {flag_setting(&ModelExtras::normalises_choices,
                       {"norm_topk_prob", "ingot.normalises_choices"}, true),
          unfollowed("the experts' weights",
                     [](const ModelConfig& it) { return !it.extras.normalises_choices; })};
}

Setting dense_layers_setting() {
  return {read_dense_layers,
          [](const ModelConfig& config, const JsonWriter& json) {
            json.set_integers("mlp_only_layers", config.extras.dense_layers);
          },
          read_listed_layers, write_listed_layers};
}

Setting leading_dense_setting(std::string_view key, int64_t usual) {
  const auto is_leading = [](const ModelConfig& config) {
    return config.extras.dense_layers ==
           first_layers(std::ssize(config.extras.dense_layers), config);
  };
  return {[=](const JsonValue& json, ModelConfig& config) {
            config.extras.dense_layers = first_layers(
                json[key].present() ? json[key].integer(0, max_layers) : usual, config);
          },
          [=](const ModelConfig& config, const JsonWriter& json) {
            if (!is_leading(config))
              fail("only the first layers of a {} model can lack experts", config.family);
            json.set_integer(key, std::ssize(config.extras.dense_layers));
          },
          [](const GgufSettings& settings, ModelConfig& config) {
            read_listed_layers(settings, config);
            if (const GgufValue count = settings[leading_dense_key]; count.present())
              config.extras.dense_layers = first_layers(count.integer(0, max_layers), config);
          },
          [=](const ModelConfig& config, GgufWriter& out) {
            if (!is_leading(config)) return write_listed_layers(config, out);
            out.metadata.set_integer(out.key(leading_dense_key),
                                     std::ssize(config.extras.dense_layers));
          }};
}

Setting sigmoid_gating_setting() {
  return {.read_gguf =
              [](const GgufSettings& settings, ModelConfig& config) {
                config.extras.has_choice_biases = settings.has_any(".exp_probs_b.bias");
                // Some files lack the key, and only these scores come with biases.
                const GgufValue gating = settings["expert_gating_func"];
                if (gating.present() ? gating.number() != sigmoid_gating
                                     : !config.extras.has_choice_biases)
                  gating.reject("but only 2, a sigmoid, is implemented");
              },
          .write_gguf =
              [](const ModelConfig&, GgufWriter& out) {
                out.metadata.set_integer(out.key("expert_gating_func"), sigmoid_gating);
              }};
}

Settings sigmoid_routing_settings() {
  return {
      sigmoid_gating_setting(),
      {.read_gguf = [](const GgufSettings&,
                       ModelConfig& config) { config.extras.expert_scale = 1; }},
      number_setting(&ModelExtras::expert_scale, {"routed_scaling_factor", "expert_weights_scale"}),
      flag_setting(&ModelExtras::normalises_choices, {"norm_topk_prob", "expert_weights_norm"}),
      group_setting(&ModelExtras::expert_group_count, {"n_group", "expert_group_count"}),
      group_setting(&ModelExtras::chosen_group_count, {"topk_group", "expert_group_used_count"}),
  };
}

bool has_experts(const ModelConfig& config) { return config.extras.expert_count > 0; }

ExpertsSpec sigmoid_experts_of(const ModelConfig& config) {
  const ModelExtras& extras = config.extras;
  ExpertsSpec spec = experts_of(config);
  spec.gates_shared = false;
  spec.sigmoid = {extras.expert_group_count, extras.chosen_group_count, extras.expert_scale};
  spec.has_choice_biases = extras.has_choice_biases;
  return spec;
}

}  // namespace ingot
