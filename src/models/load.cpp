#include "models/load.h"

#include <algorithm>

#include "core/error.h"
#include "formats/safetensors.h"
#include "models/family.h"
#include "models/host_tensor.h"

namespace ingot {
namespace {

/// A model's stored tensors, looked up by the decoder's names for them.
class Weights {
 public:
  Weights(const ModelSource& source, const Family& family)
      : name_(source.name()), family_(family), file_(Safetensors::open_model(source)) {
    for (const auto& [name, tensor] : file_.tensors()) {
      if (!Family::is_constant(name)) unused_[std::string(without_prefix(name))] = tensor;
    }
  }

  /// Another program may have trained what the config calls absent or shared. The weights win.
  void reconcile(ModelConfig& config) {
    const auto is_bias = [](const auto& entry) { return entry.first.ends_with(".bias"); };
    if (family_.always_stores_biases && !config.biases) {
      config.biases = std::ranges::any_of(unused_, [&](const auto& entry) {
        return is_bias(entry) && !is_zero(entry.second.bytes);
      });
      if (!config.biases) std::erase_if(unused_, is_bias);
    }

    const auto output = unused_.find(key("output.weight"));
    if (!config.tied_embeddings || output == unused_.end()) return;
    // Of two tensors that share memory, some writers keep only the output's.
    const StoredTensor& tokens =
        unused_.emplace(key("tokens.weight"), output->second).first->second;
    config.tied_embeddings = std::ranges::equal(tokens.bytes, output->second.bytes);
    if (config.tied_embeddings) unused_.erase(output);
  }

  Tensor take(const std::string& parameter, const Shape& shape, const Device& device, DType dtype) {
    const StoredName stored_name = family_.stored_name(parameter);
    const auto entry = unused_.extract(key(parameter));
    if (entry.empty()) {
      fail("{}: config.json calls for the tensor {}, which the weights lack", name_,
           stored_name.name);
    }
    const StoredTensor& stored = entry.mapped();
    const Shape expected = stored_name.transposed ? Shape{shape[1], shape[0]} : shape;
    if (stored.shape != expected) {
      fail("{}: the tensor {} is {}, but config.json calls for {}", name_, stored_name.name,
           to_string(stored.shape), to_string(expected));
    }
    if (!stored.dtype() || !is_floating(*stored.dtype())) {
      fail("{}: the tensor {} is {}; weights must be F32, BF16 or F16", name_, stored_name.name,
           stored.type);
    }

    if (stored.dtype() == dtype && !stored_name.transposed) {
      return Tensor::from_bytes(device, shape, dtype, stored.bytes);
    }
    return Tensor::from_bytes(device, shape, dtype,
                              convert(stored, dtype, stored_name.transposed).bytes);
  }

  const StoredTensors& unused() const { return unused_; }

  void require_all_taken() const {
    if (unused_.empty()) return;
    fail("{}: the weights hold the tensor {}, which config.json has no place for", name_,
         unused_.begin()->first);
  }

 private:
  static bool is_zero(Bytes bytes) {
    return std::ranges::all_of(bytes, [](std::byte byte) { return byte == std::byte{0}; });
  }

  std::string_view without_prefix(std::string_view name) const {
    return name.starts_with(family_.base_prefix) ? name.substr(family_.base_prefix.size()) : name;
  }

  std::string key(std::string_view parameter) const {
    return std::string(without_prefix(family_.stored_name(parameter).name));
  }

  std::string name_;
  const Family& family_;
  Safetensors file_;
  StoredTensors unused_;
};

}  // namespace

ModelOutline load_outline(const ModelSource& source) {
  ModelOutline outline{load_config(source)};
  Weights weights(source, find_family(outline.config.family));
  weights.reconcile(outline.config);
  for (const auto& [name, tensor] : weights.unused())
    outline.parameter_shapes.push_back(tensor.shape);
  return outline;
}

Model load_model(const ModelSource& source, const Device& device, const LoadOptions& options) {
  ModelConfig config = load_config(source);
  Weights weights(source, find_family(config.family));
  weights.reconcile(config);

  // An unsupported type is left for the model to report.
  const bool narrowing =
      !options.trainable && is_floating(options.dtype) && device.info().supports(options.dtype);
  const ParameterSource parameters([&](const std::string& name, const Shape& shape, Initial) {
    const DType dtype = narrowing ? inference_dtype(shape, options.dtype) : DType::f32;
    return weights.take(name, shape, device, dtype).require_grad(options.trainable);
  });
  Model model(std::move(config), parameters, options.dtype);
  weights.require_all_taken();
  return model;
}

}  // namespace ingot
