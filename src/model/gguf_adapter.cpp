// Adapters as llama.cpp stores them: two factors for each weight of its own file of the model,
// whose rows and columns are in that file's order.

#include <cmath>

#include "core/error.h"
#include "formats/gguf.h"
#include "model/adapter.h"
#include "model/family.h"
#include "model/stored_parameter.h"

namespace ingot {
namespace {

void check_kind(const Gguf& file, const Family& family) {
  const auto text = [&](const char* key) {
    return file[key].present() ? file[key].text() : std::string_view();
  };
  if (text("general.type") != "adapter")
    fail("{} is not an adapter: its general.type is {:?}", file.name(), text("general.type"));
  if (text("adapter.type") != "lora")
    fail("{} is an adapter of the type {:?}, and only \"lora\" is implemented", file.name(),
         text("adapter.type"));
  if (file["adapter.alora.invocation_tokens"].present())
    fail("{} is an activated LoRA, which is not implemented", file.name());
  const std::string_view architecture = text("general.architecture");
  if (architecture.empty() ||
      (architecture != family.names.gguf && architecture != family.names.gguf_with_experts)) {
    fail("{} is an adapter for {:?}, and the model is {:?}", file.name(), architecture,
         family.names.gguf);
  }
}

/// In f32 and the decoder's order.
HostTensor read_factor(const Gguf& file, const StoredTensors& tensors, const std::string& name,
                       const Shape& shape, const Arrangement& arrangement) {
  if (!tensors.contains(name)) fail("{}: the adapter lacks the tensor {}", file.name(), name);
  const StoredTensor& stored = tensors.at(name);
  if (const Shape wanted = arrangement.stored_shape(shape);
      element_count(stored.shape) != element_count(wanted) ||
      stored.shape.back() != wanted.back()) {
    fail("{}: the tensor {} is {}, but this model and rank call for {}", file.name(), name,
         to_string(stored.shape), to_string(wanted));
  }
  if (const DType dtype = stored.dtype().value(); !is_floating(dtype) && !is_quantized(dtype))
    fail("{}: the tensor {} is {}, which is not a type of weights", file.name(), name, stored.type);
  const HostTensor wide = convert(stored, DType::f32);
  return StoredParameter{{wide.stored()}, shape, arrangement}.read({0, shape[0]}, DType::f32);
}

}  // namespace

HostAdapter read_gguf_adapter(const ModelSource& source, const ModelConfig& config,
                              const LinearShapes& layers) {
  const Family& family = find_family(config.family);
  const Gguf file = Gguf::open(source);
  check_kind(file, family);
  StoredTensors tensors;
  int64_t rank = 0;
  for (const GgufTensor& tensor : file.tensors()) {
    tensors[tensor.name] = {stored_type(tensor.dtype), tensor.shape, tensor.bytes};
    if (!tensor.name.ends_with(".lora_b") || tensor.shape.empty()) continue;
    if (rank != 0 && rank != tensor.shape.back())
      fail("{} has ranks of both {} and {}, which is not implemented", file.name(), rank,
           tensor.shape.back());
    rank = tensor.shape.back();
  }
  if (rank < 1 || rank > max_lora_rank)
    fail("{}: an adapter's rank must be from 1 to {}, not {}", file.name(), max_lora_rank, rank);

  // Without an alpha, the change is not scaled.
  const GgufValue alpha = file["adapter.lora.alpha"];
  const auto given = static_cast<float>(alpha.present() ? alpha.number() : 0);
  if (!std::isfinite(given)) fail("{}: adapter.lora.alpha is {}", file.name(), given);
  HostAdapter adapter{{.rank = rank, .alpha = given != 0 ? given : static_cast<float>(rank)}};
  StoredTensors unused = tensors;
  const auto has = [&](const std::string& name) {
    return tensors.contains(name + ".lora_a") || tensors.contains(name + ".lora_b");
  };
  for (const auto& [layer, shape] : layers) {
    const auto [name, weight] = family.place_in(config, layer + ".weight", FileFormat::gguf, has);
    if (!has(name)) continue;
    adapter.tensors[layer + ".lora_a"] =
        read_factor(file, tensors, name + ".lora_a", {rank, shape[1]},
                    {.column_runs = weight.column_runs, .run_length = weight.run_length});
    adapter.tensors[layer + ".lora_b"] =
        read_factor(file, tensors, name + ".lora_b", {shape[0], rank},
                    weight.share ? shared_b(weight, rank) : Arrangement{.rows = weight.rows});
    adapter.lora.layers.insert(layer);
    unused.erase(name + ".lora_a");
    unused.erase(name + ".lora_b");
  }
  if (!unused.empty()) {
    fail("{}: the tensor {} adapts none of the linear layers in this model's blocks", file.name(),
         unused.begin()->first);
  }
  return adapter;
}

}  // namespace ingot
