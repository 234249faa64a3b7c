#include "ingot/tensor_files.h"

#include <algorithm>

#include "core/error.h"
#include "model/host_tensor.h"

namespace ingot {

void save_tensors(const std::vector<NamedTensor>& tensors, const Path& path) {
  StoredTensors outlines;
  for (const auto& [name, tensor] : tensors) {
    if (is_quantized(tensor.dtype()) || tensor.dtype() == DType::fp8)
      fail("{} is {}, which only a model's own formats hold", name, to_string(tensor.dtype()));
    if (!outlines.emplace(name, StoredTensor{stored_type(tensor.dtype()), tensor.shape()}).second)
      fail("two tensors are called {}", name);
  }
  write_safetensors(
      path, outlines, {{"format", "pt"}}, [&](const std::string& name, const File& file) {
        file.write(std::ranges::find(tensors, name, &NamedTensor::name)->tensor.to_bytes());
      });
}

std::map<std::string, Tensor> load_tensors(const Path& path, const Device& device) {
  const Safetensors file = Safetensors::open_file(path);
  std::map<std::string, Tensor> tensors;
  for (const auto& [name, stored] : file.tensors()) {
    const std::optional<DType> dtype = stored.dtype();
    if (!dtype) fail("{} in {} is {}, which no Tensor can be", name, path.string(), stored.type);
    tensors[name] = Tensor::from_bytes(device, stored.shape, *dtype, stored.bytes);
  }
  return tensors;
}

void load_parameters(const Module& module, const Path& path) {
  const Safetensors file = Safetensors::open_file(path);
  StoredTensors unused = file.tensors();
  for (const auto& [name, tensor] : module.named_parameters()) {
    if (!file.tensors().contains(name)) fail("{} lacks {}", path.string(), name);
    const StoredTensor& stored = file.tensors().at(name);
    if (stored.shape != tensor.shape() || !is_floating(stored.dtype().value_or(DType::u8)) ||
        !is_floating(tensor.dtype())) {
      fail("{} in {} is {} {}, and the module's is {} {}", name, path.string(), stored.type,
           to_string(stored.shape), stored_type(tensor.dtype()), to_string(tensor.shape()));
    }
    unused.erase(name);
  }
  if (!unused.empty())
    fail("{} has {}, which the module lacks", path.string(), unused.begin()->first);
  for (const auto& [name, tensor] : module.named_parameters())
    tensor.write_bytes(convert(file.tensors().at(name), tensor.dtype()).bytes);
}

}  // namespace ingot
