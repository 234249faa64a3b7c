#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "ingot/adapter.h"
#include "model/arrangement.h"

namespace ingot {

/// The weight's shape for each layer that can take an adapter, by the decoder's name for the layer.
using LinearShapes = std::map<std::string, Shape>;

/// From parameters' declarations or outlines.
template <typename Parameter>
LinearShapes adaptable_layers(const std::vector<Parameter>& parameters) {
  LinearShapes layers;
  for (const Parameter& it : parameters) {
    if (it.role == ParameterRole::matrix) layers[it.name.substr(0, it.name.rfind('.'))] = it.shape;
  }
  return layers;
}

LinearShapes adaptable_layers(const Model& model);

/// Those that a model has for its adapter, trained or not.
std::vector<NamedTensor> adapter_parameters(const Model& model);

/// An adapter in the host's memory. Its tensors are f32, by the decoder's names.
struct HostAdapter {
  Lora lora;
  HostTensors tensors;

  /// If it changes the parameter of this name, `weight` becomes the sum, in f32.
  void merge_into(const std::string& name, HostTensor& weight) const;
};

/// The name of the one module that a folder has for this layer and others; else nothing. PEFT gives
/// them one A, so ours start with the same and do not train it.
std::optional<std::string> joined_module(const ModelConfig& config, const std::string& layer);

/// That of a layer's B within the B of a module that it shares with others, from its weight's.
Arrangement shared_b(const Arrangement& weight, int64_t rank);

/// Each checks that it fits `layers`. The first takes either format.
HostAdapter read_adapter(const ModelSource& source, const ModelConfig& config,
                         const LinearShapes& layers);
HostAdapter read_peft_adapter(const ModelSource& source, const ModelConfig& config,
                              const LinearShapes& layers);
HostAdapter read_gguf_adapter(const ModelSource& source, const ModelConfig& config,
                              const LinearShapes& layers);
void write_adapter(const ModelConfig& config, const LinearShapes& layers, const Lora& lora,
                   const HostTensors& tensors, const Path& folder);

constexpr int64_t max_lora_rank = 4096;

}  // namespace ingot
