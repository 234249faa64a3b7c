#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "ingot/adapter.h"
#include "model/arrangement.h"

namespace ingot {

constexpr int64_t max_lora_rank = 4096;

/// By the decoder's names.
using Shapes = std::map<std::string, Shape>;

inline std::string layer_of(const std::string& parameter) {
  return parameter.substr(0, parameter.rfind('.'));
}

/// Whether the layer is the embeddings or the output.
inline bool is_table(const std::string& layer) { return layer == "tokens" || layer == "output"; }

inline bool is_router(const std::string& layer) { return layer.ends_with(".router"); }
/// Whether it is one matrix of every expert.
inline bool is_stack(const std::string& layer) {
  return layer.ends_with(".experts_gate") || layer.ends_with(".experts_up") ||
         layer.ends_with(".experts_down");
}

/// What an adapter can change in a model. The output counts as its own, even if it is tied.
struct AdapterSites {
  ModelConfig config;
  Shapes layers = {};  ///< The weights of the blocks' linear layers, and of both tables.
  Shapes routed = {};  ///< Those of the routers, and the stacks of experts.
  Shapes parameters = {};

  /// From parameters' declarations or outlines.
  template <typename Parameter>
  AdapterSites(ModelConfig own, const std::vector<Parameter>& all) : config(std::move(own)) {
    for (const Parameter& it : all) {
      parameters[it.name] = it.shape;
      if (it.role == ParameterRole::matrix) layers[layer_of(it.name)] = it.shape;
      if (it.role == ParameterRole::experts || it.name.ends_with(".router.weight"))
        routed[layer_of(it.name)] = it.shape;
    }
    const Shape table = parameters.at("tokens.weight");
    layers["tokens"] = layers["output"] = parameters["output.weight"] = table;
  }

  Shapes all_layers() const {
    Shapes all = layers;
    all.insert(routed.begin(), routed.end());
    return all;
  }
};

/// The layer that holds this one's A. As in PEFT, the experts' gates use that of what they gate,
/// and have its rank.
std::string owner_of_a(const std::string& layer);

/// Of A and B, for a weight `[..., outputs, inputs]`.
std::pair<Shape, Shape> factor_shapes(const Shape& weight, int64_t rank);

AdapterSites sites_of(const Model& model);

/// Those that a model has for its adapter, trained or not.
std::vector<NamedTensor> adapter_parameters(const Model& model);

/// An adapter in the host's memory. Its tensors are f32, by the decoder's names.
struct HostAdapter {
  Lora lora;
  HostTensors tensors;

  /// If it changes the parameter of this name, `weight` becomes the result, in f32.
  void merge_into(const std::string& name, HostTensor& weight) const;
  /// That of the base once the adapter is merged.
  ModelConfig merged(ModelConfig config) const;
  /// Throws unless it only adds to the blocks' linear layers. `user` is what needs that.
  void require_plain(const std::string& name, std::string_view user) const;
};

/// The name of the one module that a folder has for this layer and others; else nothing. PEFT gives
/// them one A, so ours start with the same and do not train it.
std::optional<std::string> joined_module(const ModelConfig& config, const std::string& layer);

/// Whether a folder has a tensor for this parameter alone.
bool can_replace(const ModelConfig& config, const std::string& parameter);

/// That of a layer's B within the B of a module that it shares with others, from its weight's.
Arrangement shared_b(const Arrangement& weight, int64_t rank);

/// Each checks that it fits the sites. The first takes either format.
HostAdapter read_adapter(const ModelSource& source, const AdapterSites& sites);
HostAdapter read_peft_adapter(const ModelSource& source, const AdapterSites& sites);
HostAdapter read_gguf_adapter(const ModelSource& source, const AdapterSites& sites);

void write_peft_adapter(const AdapterSites& sites, const Lora& lora, const HostTensors& tensors,
                        const Path& folder);
/// The tensors are stored in `dtype`.
void write_gguf_adapter(const AdapterSites& sites, const HostAdapter& adapter, DType dtype,
                        const Path& path);

}  // namespace ingot
