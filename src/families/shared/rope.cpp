#include <algorithm>
#include <array>
#include <cmath>
#include <nlohmann/json.hpp>

#include "core/error.h"
#include "families/shared/gguf_rope.h"

namespace ingot {
namespace {

// In the order of RopeScaling.
constexpr auto scaling_names =
    std::to_array<std::string_view>({"default", "linear", "llama3", "yarn", "longrope"});

void read_yarn(const JsonValue& json, RopeConfig& rope) {
  rope.beta_fast = read_positive(json["beta_fast"], rope.beta_fast);
  rope.beta_slow = read_positive(json["beta_slow"], rope.beta_slow);
  rope.truncates = json["truncate"].boolean_or(true);
  if (json["attention_factor"].present()) {
    rope.attention_factor = read_positive(json["attention_factor"], 1);
  } else if (json["mscale"].number_or(0) != 0 && json["mscale_all_dim"].number_or(0) != 0) {
    const auto gain = [&](const char* key) { return yarn_gain(rope, read_positive(json[key], 1)); };
    rope.attention_factor = gain("mscale") / gain("mscale_all_dim");
  }
}

void read_long(const JsonValue& json, RopeConfig& rope) {
  const auto read = [&](const char* key) {
    if (json[key].items().empty()) json[key].reject("but this scaling needs a list");
    std::vector<float> divisors;
    for (const JsonValue& it : json[key].items())
      divisors.push_back(static_cast<float>(read_positive(it, 1)));
    return divisors;
  };
  rope.divisors = read("short_factor");
  rope.long_divisors = read("long_factor");
  const double growth = std::log(std::max(rope.factor, 1.0)) /
                        std::log(std::max<double>(2, static_cast<double>(rope.original_context)));
  rope.attention_factor = read_positive(json["attention_factor"], std::sqrt(1 + growth));
}

/// `json` holds one RoPE's settings, and `root` the whole config.
void read_scaling(const JsonValue& json, const JsonValue& root, int64_t context, RopeConfig& rope,
                  bool may_be_long = false) {
  const JsonValue older_type = json["type"];
  const JsonValue type = json["rope_type"].present() ? json["rope_type"] : older_type;
  std::string name = type.text_or("default");
  if (may_be_long && (name == "su" || name == "yarn")) name = "longrope";
  const auto found = std::ranges::find(scaling_names, name);
  if (found == scaling_names.end()) type.reject_as_unimplemented();
  rope.scaling = static_cast<RopeScaling>(found - scaling_names.begin());
  if (rope.scaling == RopeScaling::none) return;
  if (may_be_long != (rope.scaling == RopeScaling::longrope)) type.reject_as_unimplemented();

  rope.original_context = context;
  for (const JsonValue& place : {json, root}) {
    const JsonValue original = place["original_max_position_embeddings"];
    if (original.present()) rope.original_context = original.integer(1, max_config_size);
  }
  if (rope.scaling != RopeScaling::yarn && !may_be_long && !json["factor"].present()) {
    json["factor"].reject("but this scaling needs it");
  }
  rope.factor = read_positive(
      json["factor"], static_cast<double>(context) / static_cast<double>(rope.original_context));
  rope.low_frequency_factor = read_positive(json["low_freq_factor"], rope.low_frequency_factor);
  rope.high_frequency_factor = read_positive(json["high_freq_factor"], rope.high_frequency_factor);
  if (rope.scaling == RopeScaling::yarn) read_yarn(json, rope);
  if (may_be_long) read_long(json, rope);
}

nlohmann::json write_scaling(const RopeConfig& rope) {
  if (!rope.divisors.empty() && rope.scaling != RopeScaling::longrope) {
    fail("config.json cannot describe this model's RoPE, which has a divisor for each frequency");
  }
  nlohmann::json json{{"rope_type", scaling_names[static_cast<size_t>(rope.scaling)]}};
  if (rope.scaling == RopeScaling::none) return json;
  json["factor"] = rope.factor;
  if (rope.scaling == RopeScaling::linear) return json;
  json["original_max_position_embeddings"] = rope.original_context;
  if (rope.scaling == RopeScaling::longrope) {
    json["short_factor"] = rope.divisors;
    json["long_factor"] = rope.long_divisors;
    json["attention_factor"] = rope.amplitude();
    return json;
  }
  if (rope.scaling == RopeScaling::llama3) {
    json["low_freq_factor"] = rope.low_frequency_factor;
    json["high_freq_factor"] = rope.high_frequency_factor;
    return json;
  }
  json["beta_fast"] = rope.beta_fast;
  json["beta_slow"] = rope.beta_slow;
  if (!rope.truncates) json["truncate"] = false;
  if (rope.attention_factor) json["attention_factor"] = *rope.attention_factor;
  return json;
}

nlohmann::json write_parameters(const RopeConfig& rope) {
  nlohmann::json json = write_scaling(rope);
  json["rope_theta"] = rope.theta;
  return json;
}

void read_json_rope(const JsonValue& root, RopeRule rule, ModelConfig& config) {
  const JsonValue json =
      root[root["rope_scaling"].members().empty() ? "rope_parameters" : "rope_scaling"];
  if (rule.is_required && !json.present()) json.reject("but this family needs it");
  for (const JsonValue& share :
       {root["partial_rotary_factor"], rope_member(root, "partial_rotary_factor")}) {
    config.extras.rotary_share = read_positive(share, config.extras.rotary_share);
    if (!rule.is_partial && config.extras.rotary_share != 1) share.reject_as_unimplemented();
    if (config.extras.rotary_share > 1) share.reject("but should be at most 1");
  }
  for (const JsonValue& of_some_layers : {json["full_attention"], json["sliding_attention"]}) {
    if (of_some_layers.present()) of_some_layers.reject_as_unimplemented();
  }
  RopeConfig& rope = *config.rope;
  rope.theta = read_positive(json["rope_theta"], read_positive(root["rope_theta"], rope.theta));
  read_scaling(json, root, config.context, rope, rule.may_be_long);
  stretch_context(config);
  if (const JsonValue sections = json["mrope_section"]; rule.has_axes && sections.present()) {
    config.extras.axis_sections.clear();
    for (const JsonValue& it : sections.items())
      config.extras.axis_sections.push_back(it.integer(0, max_config_size));
  }
  // transformers 4's spelling wins, and files that have both say the same twice.
  if (json.key() == "rope_scaling") {
    RopeConfig repeated;
    read_scaling(root["rope_parameters"], root, config.context, repeated, rule.may_be_long);
    const JsonValue theta = root["rope_parameters"]["rope_theta"];
    if (!json["rope_theta"].present() && !root["rope_theta"].present())
      rope.theta = read_positive(theta, rope.theta);
  }
}

/// Time, height and width take turns at the frequencies. Text has the same position on all three.
std::vector<int32_t> axis_sections(const ModelConfig& config) {
  const auto pairs = static_cast<int32_t>(config.rotary_width() / 2);
  const std::vector<int64_t>& given = config.extras.axis_sections;
  if (given.size() >= 3) {
    const auto height = static_cast<int32_t>(std::min<int64_t>(given[1], (pairs + 1) / 3));
    const auto width = static_cast<int32_t>(std::min<int64_t>(given[2], pairs / 3));
    return {pairs - height - width, height, width};
  }
  return {(pairs + 2) / 3, (pairs + 1) / 3, pairs / 3};
}

const RopeConfig& required_rope(const ModelConfig& config) {
  if (!config.rope) fail("a {} model needs RoPE", config.family);
  return *config.rope;
}

void write_json_rope(const ModelConfig& config, RopeRule rule, const JsonWriter& json) {
  const RopeConfig& rope = required_rope(config);
  json["rope_parameters"] = write_parameters(rope);
  if (rule.is_partial)
    json["rope_parameters"]["partial_rotary_factor"] = config.extras.rotary_share;
  if (rule.has_axes) {
    json["rope_parameters"].update(
        {{"mrope_section", axis_sections(config)}, {"mrope_interleaved", true}});
    return;
  }
  if (rule.is_partial) json["partial_rotary_factor"] = config.extras.rotary_share;
  if (rope.scaling == RopeScaling::longrope)
    json["original_max_position_embeddings"] = rope.original_context;
  json["rope_theta"] = rope.theta;
  if (rope.scaling != RopeScaling::none) json["rope_scaling"] = write_scaling(rope);
}

void read_json_ropes(const JsonValue& root, ModelConfig& config) {
  const auto read = [&](const JsonValue& json, const char* theta_key, RopeConfig& rope) {
    const JsonValue share = json["partial_rotary_factor"];
    if (share.number_or(1) != 1) share.reject_as_unimplemented();
    rope.theta = read_positive(json["rope_theta"], read_positive(root[theta_key], rope.theta));
    read_scaling(json, root, config.context, rope);
  };
  const JsonValue by_layer = root["rope_parameters"];
  if (by_layer["rope_type"].present())
    by_layer["rope_type"].reject("but should be given for each type of layer");
  read(by_layer["full_attention"], "rope_theta", *config.rope);
  if (!root["rope_scaling"].members().empty())
    read_scaling(root["rope_scaling"], root, config.context, *config.rope);
  read(by_layer["sliding_attention"], "rope_local_base_freq", *config.extras.sliding_rope);
  stretch_context(config);
}

void write_json_ropes(const ModelConfig& config, const JsonWriter& json) {
  const RopeConfig& full = required_rope(config);
  const RopeConfig sliding = config.extras.sliding_rope.value_or(full);
  json["rope_parameters"] = {{"full_attention", write_parameters(full)},
                             {"sliding_attention", write_parameters(sliding)}};
  json["rope_theta"] = full.theta;
  json["rope_local_base_freq"] = sliding.theta;
  if (full.scaling != RopeScaling::none) json["rope_scaling"] = write_scaling(full);
}

}  // namespace

JsonValue rope_member(const JsonValue& root, std::string_view key) {
  const JsonValue newer = root["rope_parameters"][key];
  return root["rope_scaling"].members().empty() ? newer : root["rope_scaling"][key];
}

void set_rope_member(const JsonWriter& json, std::string_view key, const nlohmann::json& value) {
  json["rope_parameters"][key] = value;
  if (json["rope_parameters"]["rope_type"] != "default") json["rope_scaling"][key] = value;
}

double yarn_gain(const RopeConfig& rope, double rate) {
  return 1 + 0.1 * rate * std::log(std::max(rope.factor, 1.0));
}

AttentionSpec on_axes(const ModelConfig& config, AttentionSpec attention) {
  const std::vector<int32_t> sections = axis_sections(config);
  for (int pair = 0; pair < std::ssize(attention.rope.frequencies); ++pair)
    attention.rope.axes.push_back(pair / 3 < sections[pair % 3] ? pair % 3 : 0);
  return attention;
}

PartSpec mixer_on_axes(const ModelConfig& config, int64_t layer) {
  PartSpec mixer = gated_mixer_of(config, layer);
  if (auto* attention = std::get_if<AttentionSpec>(&mixer))
    *attention = on_axes(config, *attention);
  return mixer;
}

Setting rope_setting(RopeRule rule) {
  return {[=](const JsonValue& json, ModelConfig& config) { read_json_rope(json, rule, config); },
          [=](const ModelConfig& config, const JsonWriter& json) {
            write_json_rope(config, rule, json);
          },
          [=](const GgufSettings& settings, ModelConfig& config) {
            read_rope(settings, rule, config);
            if (rule.has_axes)
              config.extras.axis_sections =
                  settings["rope.dimension_sections"].integers(0, max_config_size);
          },
          [=](const ModelConfig& config, GgufWriter& out) {
            if (!config.rope) return;
            write_rope(config, rule, out);
            if (!rule.has_axes) return;
            std::vector<int32_t> sections = axis_sections(config);
            sections.push_back(0);
            out.metadata.set_integers(out.key("rope.dimension_sections"), sections);
          }};
}

Setting rope_by_layer_setting() {
  return {
      read_json_ropes, write_json_ropes,
      [](const GgufSettings& settings, ModelConfig& config) {
        read_rope(settings, {}, config);
        config.extras.sliding_rope = {.theta = settings.positive_or("rope.freq_base_swa", 10000)};
      },
      [](const ModelConfig& config, GgufWriter& out) {
        const RopeConfig sliding = config.extras.sliding_rope.value_or(required_rope(config));
        if (sliding.scaling != RopeScaling::none)
          fail("a GGUF cannot scale the RoPE of the layers with a window");
        write_rope(config, {}, out);
        out.metadata.set_number(out.key("rope.freq_base_swa"), sliding.theta);
      }};
}

}  // namespace ingot
