#include <algorithm>

#include "core/error.h"
#include "core/terminal.h"
#include "formats/impostor.h"
#include "model/peft/names.h"
#include "model/peft/targets.h"
#include "model/stored_parameter.h"

namespace ingot {
namespace {

using namespace peft;

// These describe the file, matter only to how PEFT starts or trains an adapter, or are read for
// some layers alone. The shapes of the stored tensors do not depend on fan_in_fan_out.
constexpr KeyList harmless_keys = R"(
    auto_mapping peft_version revision task_type inference_mode lora_dropout fan_in_fan_out
    corda_config eva_config loftq_config lora_ga_config megatron_core qalora_group_size
    runtime_config modules_to_save rank_pattern alpha_pattern target_modules target_parameters unsloth_*)";

/// Other ways of starting also change the base model's weights.
bool leaves_base_alone(const std::string& initialisation) {
  return initialisation == "gaussian" || initialisation == "eva" || initialisation == "orthogonal";
}

void refuse_variants(const JsonValue& json) {
  if (json["peft_type"].text() != "LORA") json["peft_type"].reject_as_unimplemented();
  if (json["bias"].text_or("none") != "none") json["bias"].reject_as_unimplemented();
  for (const char* key : {"use_qalora", "lora_bias"}) {
    if (json[key].boolean_or(false)) json[key].reject_as_unimplemented();
  }
  for (const char* key : {"layer_replication", "trainable_token_indices", "alora_invocation_tokens",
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
          .base_name = json["base_model_name_or_path"].text_or(""),
          .is_decomposed = json["use_dora"].boolean_or(false)};
}

Safetensors open_weights(const ModelSource& source) {
  if (const Path pickle = Path(source.name()) / "adapter_model.bin";
      is_file(pickle) && !source.find(weights_file)) {
    reject_pickle(pickle.string());
  }
  return Safetensors::open_file(source.require(weights_file));
}

class Reader {
 public:
  Reader(const ModelSource& source, const AdapterSites& sites)
      : name_(source.name()),
        sites_(sites),
        json_(JsonValue::read(source.require(config_file)).watched()),
        adapter_{read_settings(json_)},
        file_(open_weights(source)) {
    for (const auto& [whole_name, tensor] : file_.tensors()) {
      std::string name =
          whole_name.substr(whole_name.starts_with(wrapper_prefix) ? wrapper_prefix.size() : 0);
      // Beside an adapted table, PEFT saves the table itself.
      if (name.ends_with(".base_layer.weight")) name = layer_of(layer_of(name)) + ".weight";
      tensors_[key(name)] = {tensor, name.substr(0, name.rfind(".lora_"))};
      unused_.insert(key(name));
    }
  }

  HostAdapter read() && {
    read_whole_parameters();
    for (const auto& [layer, shape] : sites_.layers) read_layer(layer, resized(layer, shape));
    for (const auto& [layer, shape] : sites_.routed) read_routed(layer);
    if (!unused_.empty())
      fail("{}: the tensor {} adapts none of the linear layers in this model's blocks", name_,
           *unused_.begin());
    if (adapter_.lora.layers.empty())
      fail("{}: the adapter has no tensors{}", name_,
           untargeted_count_ > 0 ? " for its target_modules" : "");
    if (untargeted_count_ > 0) {
      warn("{}: {} layers have tensors that {} does not target. As in PEFT, they are not adapted.",
           name_, untargeted_count_, config_file);
    }
    const JsonValue tying = json_["ensure_weight_tying"];
    if (tying.boolean_or(false) && sites_.config.tied_embeddings &&
        !adapter_.merged(sites_.config).tied_embeddings)
      tying.reject_as_unimplemented();
    for (const JsonValue& value : json_.unread(harmless_keys)) {
      if (!value.is_among("*=false *=[] *={}"))
        warn("{}", value.described("which is not known, and is not followed"));
    }
    return std::move(adapter_);
  }

 private:
  struct Found {
    StoredTensor tensor;
    std::string module;  ///< As PEFT named it.
  };

  /// An adapter of a model without its output head lacks the family's prefix.
  std::string key(std::string_view name) const {
    return std::string(find_family(sites_.config.family).bare(name));
  }

  const Found* find(const std::string& name) const {
    const auto found = tensors_.find(key(name));
    return found == tensors_.end() ? nullptr : &found->second;
  }

  /// With new tokens, it holds both tables whole.
  Shape resized(const std::string& layer, Shape shape) const {
    if (!is_table(layer)) return shape;
    const Found* tokens = find(parameter_name(sites_.config, "tokens.weight"));
    if (tokens != nullptr && tokens->tensor.shape.size() == 2 && tokens->tensor.shape[0] > 0 &&
        find(parameter_name(sites_.config, "output.weight")) != nullptr) {
      shape[0] = tokens->tensor.shape[0];
    }
    return shape;
  }

  void take(const Entry& entry) {
    const std::string name = key(entry.theirs);
    if (find(name) == nullptr) fail("{}: the adapter lacks the tensor {}", name_, name);
    unused_.erase(name);
    const StoredTensor& stored = find(name)->tensor;
    if (const Shape wanted = entry.arrangement.stored_shape(entry.shape); stored.shape != wanted) {
      fail("{}: the tensor {} is {}, but this model and rank call for {}", name_, name,
           to_string(stored.shape), to_string(wanted));
    }
    if (!is_floating(stored.dtype().value_or(DType::i32)))
      fail("{}: the tensor {} is {}; it must be F32, BF16 or F16", name_, name, stored.type);
    const HostTensor wide = convert(stored, DType::f32);
    HostTensor& own = adapter_.tensors[entry.ours] =
        StoredParameter{{wide.stored()}, entry.shape, entry.arrangement}.read({0, entry.shape[0]},
                                                                              DType::f32);
    if (entry.ours.ends_with(".lora_magnitudes")) own.shape = {own.shape[0]};
  }

  void read_whole_parameters() {
    for (const auto& [name, shape] : sites_.parameters) {
      if (!can_replace(sites_.config, name)) continue;
      const Entry entry = entry_of(sites_.config, name, resized(layer_of(name), shape));
      if (find(entry.theirs) == nullptr) continue;
      take(entry);
      adapter_.lora.replaced.insert(name);
    }
  }

  void read_size(const std::string& layer, const std::string& theirs) {
    Lora& lora = adapter_.lora;
    const JsonValue rank = value_by_pattern(json_["rank_pattern"], theirs);
    const JsonValue alpha = value_by_pattern(json_["alpha_pattern"], theirs);
    if (!rank.present() && !alpha.present()) return;
    lora.own_sizes[layer] = {rank.present() ? rank.integer(1, max_lora_rank) : lora.rank,
                             static_cast<float>(read_positive(alpha, lora.alpha))};
  }

  void read_routed(const std::string& layer) {
    Lora& lora = adapter_.lora;
    const RoutedName name = routed_name(sites_, layer);
    const bool has_two = find(name.module + ".base_layer.lora_A.weight") != nullptr;
    if (find(name.module + ".lora_A.weight") == nullptr) return;
    // Only the settings tell which of the experts' parameters a lone adapter is for.
    if (!has_two && !is_router(layer) && !is_peft_parameter(json_, name.whole())) return;
    if (lora.is_decomposed) json_["use_dora"].reject("which is not implemented for " + name.module);
    read_size(layer, name.whole());
    const bool is_wrapped = has_two && name.parameter != "down_proj";
    for (const Entry& entry : routed_entries(sites_, layer, lora.size_of(layer).rank, is_wrapped))
      take(entry);
    lora.layers.insert(layer);
  }

  void read_layer(const std::string& layer, const Shape& weight) {
    Lora& lora = adapter_.lora;
    const std::vector<Entry> usual = entries_of(sites_.config, lora, layer, weight);
    const Found* found =
        find(usual[0].theirs) != nullptr ? find(usual[0].theirs) : find(usual[1].theirs);
    // PEFT would give a target without tensors a new adapter, which changes nothing.
    if (found == nullptr) return;
    if (!is_peft_target(json_, found->module)) {
      for (const Entry& entry : usual) unused_.erase(key(entry.theirs));
      ++untargeted_count_;
      return;
    }
    if (lora.is_decomposed && is_table(layer))
      json_["use_dora"].reject("which is not implemented for " + found->module);
    read_size(layer, found->module);
    for (const Entry& entry : entries_of(sites_.config, lora, layer, weight)) take(entry);
    lora.layers.insert(layer);
  }

  std::string name_;
  const AdapterSites& sites_;
  JsonValue json_;
  HostAdapter adapter_;
  Safetensors file_;
  std::map<std::string, Found> tensors_;
  std::set<std::string> unused_;
  int64_t untargeted_count_ = 0;
};

}  // namespace

HostAdapter read_peft_adapter(const ModelSource& source, const AdapterSites& sites) {
  return Reader(source, sites).read();
}

Tokenizer load_tokenizer(const ModelSource& base, const std::optional<ModelSource>& adapter) {
  Tokenizer own = Tokenizer::load(base);
  const std::optional<Path> weights = adapter ? adapter->find(weights_file) : std::nullopt;
  if (!adapter || !weights) return own;
  const Safetensors file = Safetensors::open_file(*weights);
  const bool has_rows = std::ranges::any_of(file.tensors(), [&](const auto& it) {
    return it.first.find(".lora_") == std::string::npos && !it.second.shape.empty() &&
           it.second.shape[0] > own.vocabulary_size();
  });
  return has_rows && adapter->find("tokenizer.json") ? Tokenizer::load(*adapter) : own;
}

std::optional<std::string> base_of_adapter(const ModelSource& source) {
  if (source.is_gguf() || source.find("config.json") || !source.find(config_file))
    return std::nullopt;
  std::string base =
      JsonValue::read(source.require(config_file))["base_model_name_or_path"].text_or("");
  if (base.empty())
    fail("{0} is an adapter that does not name its base. Give BASE --adapter {0}.", source.name());
  return base;
}

}  // namespace ingot
