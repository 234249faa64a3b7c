// Adapters as PEFT stores them.

#include <algorithm>
#include <nlohmann/json.hpp>

#include "core/error.h"
#include "core/terminal.h"
#include "formats/impostor.h"
#include "model/adapter.h"
#include "model/family.h"
#include "model/peft_targets.h"

namespace ingot {
namespace {

constexpr const char* config_file = "adapter_config.json";
constexpr const char* weights_file = "adapter_model.safetensors";
constexpr std::string_view wrapper_prefix = "base_model.model.";

// These describe the file, or matter only to how PEFT starts or trains an adapter. The shapes of
// the stored tensors do not depend on fan_in_fan_out.
constexpr KeyList harmless_keys = R"(
    auto_mapping peft_version revision task_type inference_mode lora_dropout fan_in_fan_out
    corda_config eva_config loftq_config lora_ga_config megatron_core qalora_group_size
    runtime_config ensure_weight_tying unsloth_*)";

Place place_of(const ModelConfig& config, const std::string& layer) {
  return find_family(config.family).place_of(config, layer + ".weight", FileFormat::folder);
}

/// The module's name in the class that transformers would load the base model as.
std::string stored_layer(const ModelConfig& config, const std::string& layer) {
  const Family& family = find_family(config.family);
  const std::string weight = place_of(config, layer).name;
  const std::string_view prefix = config.extras.is_text_side && family.whole
                                      ? family.whole->adapter_prefix
                                  : family.names.class_prefix.empty() ? family.names.base_prefix
                                                                      : family.names.class_prefix;
  return std::string(prefix).append(family.bare(weight.substr(0, weight.rfind('.'))));
}

/// Of a layer's B within that of its module, if it is joined with others.
Arrangement arrangement_of_b(const ModelConfig& config, const std::string& layer, int64_t rank) {
  const Arrangement weight = place_of(config, layer).arrangement;
  return weight.share ? shared_b(weight, rank) : Arrangement();
}

/// Other ways of starting also change the base model's weights.
bool leaves_base_alone(const std::string& initialisation) {
  return initialisation == "gaussian" || initialisation == "eva" || initialisation == "orthogonal";
}

void refuse_variants(const JsonValue& json) {
  if (json["peft_type"].text() != "LORA") json["peft_type"].reject_as_unimplemented();
  if (json["bias"].text_or("none") != "none") json["bias"].reject_as_unimplemented();
  for (const char* key : {"use_dora", "use_qalora", "lora_bias"}) {
    if (json[key].boolean_or(false)) json[key].reject_as_unimplemented();
  }
  for (const char* key : {"rank_pattern", "alpha_pattern", "modules_to_save", "layer_replication",
                          "trainable_token_indices", "target_parameters", "alora_invocation_tokens",
                          "arrow_config", "use_bdlora"}) {
    const JsonValue value = json[key];
    if (value.is_list() ? !value.items().empty() : !value.members().empty()) {
      value.reject_as_unimplemented();
    }
  }
  const JsonValue start = json["init_lora_weights"];
  if (start.is_text() && !leaves_base_alone(start.text())) start.reject_as_unimplemented();
}

Lora read_settings(const JsonValue& json) {
  refuse_variants(json);
  return {.rank = json["r"].integer(1, max_lora_rank),
          .alpha = static_cast<float>(read_positive(json["lora_alpha"], 8)),
          .rank_stabilized = json["use_rslora"].boolean_or(false),
          .base_name = json["base_model_name_or_path"].text_or("")};
}

/// By the last part of their names, where that chooses no other layer.
std::set<std::string> target_names(const ModelConfig& config, const LinearShapes& layers,
                                   const Lora& lora) {
  const auto last_part = [](const std::string& name) { return name.substr(name.rfind('.') + 1); };
  std::set<std::string> plain;
  for (const auto& [layer, shape] : layers) {
    if (!lora.layers.contains(layer)) plain.insert(last_part(stored_layer(config, layer)));
  }
  std::set<std::string> targets;
  for (const std::string& layer : lora.layers) {
    const std::string name = stored_layer(config, layer);
    targets.insert(plain.contains(last_part(name)) ? name : last_part(name));
  }
  return targets;
}

}  // namespace

std::optional<std::string> joined_module(const ModelConfig& config, const std::string& layer) {
  if (try_find_family(config.family) == nullptr) return std::nullopt;
  const Place place = place_of(config, layer);
  return place.arrangement.share ? std::optional(place.name) : std::nullopt;
}

Arrangement shared_b(const Arrangement& weight, int64_t rank) {
  return {.shape = Shape{weight.shape->front(), rank},
          .share = [=](int64_t row) { return weight.share(row) / weight.shape->back() * rank; }};
}

HostAdapter read_peft_adapter(const ModelSource& source, const ModelConfig& config,
                              const LinearShapes& layers) {
  const Family& family = find_family(config.family);
  const JsonValue json = JsonValue::read(source.require(config_file)).watched();
  HostAdapter adapter{read_settings(json)};
  if (const Path pickle = Path(source.name()) / "adapter_model.bin";
      is_file(pickle) && !source.find(weights_file)) {
    reject_pickle(pickle.string());
  }
  const Safetensors file = Safetensors::open_file(source.require(weights_file));
  // An adapter of a model without its output head lacks the family's prefix.
  const auto key = [&](std::string_view name) { return std::string(family.bare(name)); };
  StoredTensors unused;
  std::map<std::string, std::string> modules;  // As PEFT named the one of each tensor.
  for (const auto& [whole_name, tensor] : file.tensors()) {
    const std::string name =
        whole_name.substr(whole_name.starts_with(wrapper_prefix) ? wrapper_prefix.size() : 0);
    unused[key(name)] = tensor;
    modules[key(name)] = name.substr(0, name.rfind(".lora_"));
  }

  const StoredTensors all = unused;
  const auto take = [&](const std::string& name, const Shape& shape) {
    if (!all.contains(name)) fail("{}: the adapter lacks the tensor {}", source.name(), name);
    unused.erase(name);
    const StoredTensor& stored = all.at(name);
    if (stored.shape != shape) {
      fail("{}: the tensor {} is {}, but this model and rank call for {}", source.name(), name,
           to_string(stored.shape), to_string(shape));
    }
    if (!is_floating(stored.dtype().value_or(DType::i32))) {
      fail("{}: the tensor {} is {}; it must be F32, BF16 or F16", source.name(), name,
           stored.type);
    }
    return convert(stored, DType::f32, false);
  };
  int64_t untargeted_count = 0;
  for (const auto& [layer, shape] : layers) {
    const std::string a = key(stored_layer(config, layer)) + ".lora_A.weight";
    const std::string b = key(stored_layer(config, layer)) + ".lora_B.weight";
    // PEFT would give a target without tensors a new adapter, which changes nothing.
    if (!all.contains(a) && !all.contains(b)) continue;
    if (!is_peft_target(json, modules.at(all.contains(a) ? a : b))) {
      unused.erase(a);
      unused.erase(b);
      ++untargeted_count;
      continue;
    }
    adapter.tensors[layer + ".lora_a"] = take(a, {adapter.lora.rank, shape[1]});
    const Shape own{shape[0], adapter.lora.rank};
    const Arrangement how = arrangement_of_b(config, layer, adapter.lora.rank);
    const HostTensor whole = take(b, how.stored_shape(own));
    adapter.tensors[layer + ".lora_b"] =
        how.share ? how.take_share(whole.stored(), own, {0, own[0]}) : whole;
    adapter.lora.layers.insert(layer);
  }
  if (!unused.empty()) {
    fail("{}: the tensor {} adapts none of the linear layers in this model's blocks", source.name(),
         unused.begin()->first);
  }
  if (adapter.tensors.empty()) {
    fail("{}: the adapter has no tensors{}", source.name(),
         untargeted_count > 0 ? " for its target_modules" : "");
  }
  if (untargeted_count > 0) {
    warn("{}: {} layers have tensors that {} does not target. As in PEFT, they are not adapted.",
         source.name(), untargeted_count, config_file);
  }
  for (const JsonValue& value : json.unread(harmless_keys)) {
    if (!value.is_among("*=false *=[] *={}"))
      warn("{}", value.described("which is not known, and is not followed"));
  }
  return adapter;
}

void write_adapter(const ModelConfig& config, const LinearShapes& layers, const Lora& lora,
                   const HostTensors& tensors, const Path& folder) {
  using Json = nlohmann::json;
  StoredTensors stored;
  HostTensors joined;
  for (const std::string& layer : lora.layers) {
    const std::string name = std::string(wrapper_prefix) + stored_layer(config, layer);
    stored[name + ".lora_A.weight"] = tensors.at(layer + ".lora_a").stored();
    const HostTensor& b = tensors.at(layer + ".lora_b");
    const Arrangement how = arrangement_of_b(config, layer, lora.rank);
    if (how.share)
      how.put_share(b,
                    joined.try_emplace(name, HostTensor::zeros(b.dtype, *how.shape)).first->second);
    stored[name + ".lora_B.weight"] = (how.share ? joined.at(name) : b).stored();
  }
  const Json json{
      {"peft_type", "LORA"},
      {"task_type", "CAUSAL_LM"},
      {"base_model_name_or_path", lora.base_name.empty() ? Json() : Json(lora.base_name)},
      {"r", lora.rank},
      {"lora_alpha", shortest_number(lora.alpha)},
      {"use_rslora", lora.rank_stabilized},
      {"lora_dropout", 0.0},
      {"bias", "none"},
      {"fan_in_fan_out", place_of(config, layers.begin()->first).arrangement.is_transposed},
      {"target_modules", target_names(config, layers, lora)},
      {"inference_mode", true}};
  make_folders(folder);
  write_safetensors(folder / weights_file, stored, {{"format", "pt"}});
  // The base's name may be a path, which need not be UTF-8.
  write_file(folder / config_file, json.dump(2, ' ', false, Json::error_handler_t::replace) + "\n");
}

}  // namespace ingot
