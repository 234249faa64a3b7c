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

/// Of A and of B, from that of the weight.
std::pair<Arrangement, Arrangement> arrangements_of(const Arrangement& weight, int64_t rank) {
  return {{.column_runs = weight.column_runs, .run_length = weight.run_length},
          weight.share ? shared_b(weight, rank) : Arrangement{.rows = weight.rows}};
}

/// Without an alpha, the change is not scaled.
Lora::Size size_of_layer(const Gguf& file, const StoredTensors& tensors, const std::string& b,
                         float alpha) {
  if (!tensors.contains(b)) fail("{}: the adapter lacks the tensor {}", file.name(), b);
  const int64_t rank = tensors.at(b).shape.empty() ? 0 : tensors.at(b).shape.back();
  if (rank < 1 || rank > max_lora_rank)
    fail("{}: an adapter's rank must be from 1 to {}, not {}", file.name(), max_lora_rank, rank);
  return {rank, alpha != 0 ? alpha : static_cast<float>(rank)};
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

HostAdapter read_gguf_adapter(const ModelSource& source, const AdapterSites& sites) {
  const Family& family = find_family(sites.config.family);
  const Gguf file = Gguf::open(source);
  check_kind(file, family);
  StoredTensors tensors;
  for (const GgufTensor& tensor : file.tensors())
    tensors[tensor.name] = {stored_type(tensor.dtype), tensor.shape, tensor.bytes};
  const GgufValue alpha = file["adapter.lora.alpha"];
  const auto given = static_cast<float>(alpha.present() ? alpha.number() : 0);
  if (!std::isfinite(given)) fail("{}: adapter.lora.alpha is {}", file.name(), given);

  HostAdapter adapter;
  Lora& lora = adapter.lora;
  StoredTensors unused = tensors;
  const auto has = [&](const std::string& name) {
    return tensors.contains(name + ".lora_a") || tensors.contains(name + ".lora_b");
  };
  for (const auto& [layer, shape] : sites.all_layers()) {
    if (is_table(layer)) continue;
    const auto [name, weight] =
        family.place_in(sites.config, layer + ".weight", FileFormat::gguf, has);
    if (!has(name)) continue;
    const Lora::Size size = size_of_layer(file, tensors, name + ".lora_b", given);
    if (lora.layers.empty()) lora = {.rank = size.rank, .alpha = size.alpha};
    if (size.rank != lora.rank) lora.own_sizes[layer] = size;
    const auto [a, b] = arrangements_of(weight, size.rank);
    const auto [a_shape, b_shape] = factor_shapes(shape, size.rank);
    const HostTensor own = read_factor(file, tensors, name + ".lora_a", a_shape, a);
    if (adapter.tensors.try_emplace(owner_of_a(layer) + ".lora_a", own).first->second.bytes !=
        own.bytes)
      fail("{}: {} differs in its first factor from the experts' gates", file.name(), name);
    adapter.tensors[layer + ".lora_b"] = read_factor(file, tensors, name + ".lora_b", b_shape, b);
    lora.layers.insert(layer);
    unused.erase(name + ".lora_a");
    unused.erase(name + ".lora_b");
  }
  if (!unused.empty()) {
    fail("{}: the tensor {} adapts none of the linear layers in this model's blocks", file.name(),
         unused.begin()->first);
  }
  for (const auto& [layer, shape] : sites.routed) {
    if (lora.layers.contains(layer) != lora.layers.contains(owner_of_a(layer)))
      fail("{}: the experts' gates must be adapted together with what they gate", file.name());
  }
  if (lora.layers.empty()) fail("{}: the adapter has no tensors", file.name());
  return adapter;
}

void write_gguf_adapter(const AdapterSites& sites, const HostAdapter& adapter, DType dtype,
                        const Path& path) {
  const Family& family = find_family(sites.config.family);
  HostTensors arranged;
  for (const std::string& layer : adapter.lora.layers) {
    const auto [name, weight] = family.place_of(sites.config, layer + ".weight", FileFormat::gguf);
    const auto [of_a, of_b] = arrangements_of(weight, adapter.lora.size_of(layer).rank);
    const HostTensor a = of_a.stored(adapter.tensors.at(owner_of_a(layer) + ".lora_a"));
    if (weight.is_transposed ||
        arranged.try_emplace(name + ".lora_a", a).first->second.bytes != a.bytes)
      fail("llama.cpp holds {} in a form that this adapter cannot take. Merge it instead.", layer);
    // A file has one alpha, so each layer's scale goes into its B.
    HostTensor b = adapter.tensors.at(layer + ".lora_b");
    for (float& value : std::span(reinterpret_cast<float*>(b.bytes.data()), element_count(b.shape)))
      value *= adapter.lora.scale(layer);
    if (!of_b.share) {
      arranged[name + ".lora_b"] = of_b.stored(std::move(b));
      continue;
    }
    const HostTensor blank = HostTensor::zeros(DType::f32, of_b.stored_shape({}));
    of_b.put_share(b, arranged.try_emplace(name + ".lora_b", blank).first->second);
  }

  GgufMetadata metadata;
  const bool has_other_name =
      sites.config.extras.expert_count > 0 && !family.names.gguf_with_experts.empty();
  metadata.set_text("general.architecture",
                    has_other_name ? family.names.gguf_with_experts : family.names.gguf);
  metadata.set_text("general.type", "adapter");
  metadata.set_text("adapter.type", "lora");
  metadata.set_number("adapter.lora.alpha", 0);
  std::vector<GgufTensor> tensors;
  for (const auto& [name, tensor] : arranged) tensors.push_back({name, dtype, tensor.shape});
  write_gguf(path, metadata, tensors, [&](size_t index, const File& file) {
    file.write(convert(arranged.at(tensors[index].name).stored(), dtype).bytes);
  });
}

}  // namespace ingot
