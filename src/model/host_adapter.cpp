#include <algorithm>
#include <cmath>

#include "core/error.h"
#include "model/adapter.h"

namespace ingot {
namespace {

const float* floats_of(const HostTensor& tensor) {
  return reinterpret_cast<const float*>(tensor.bytes.data());
}

void set_length(std::span<float> row, double length) {
  double squares = 0;
  for (const float value : row) squares += static_cast<double>(value) * value;
  const auto factor = static_cast<float>(squares > 0 ? length / std::sqrt(squares) : 0);
  for (float& value : row) value *= factor;
}

}  // namespace

HostAdapter read_adapter(const ModelSource& source, const AdapterSites& sites) {
  return (source.is_gguf() ? read_gguf_adapter : read_peft_adapter)(source, sites);
}

void HostAdapter::merge_into(const std::string& name, HostTensor& weight) const {
  if (lora.replaced.contains(name)) weight = tensors.at(name);
  const std::string layer = layer_of(name);
  if (!name.ends_with(".weight") || !lora.layers.contains(layer)) return;
  weight = convert(weight.stored(), DType::f32, false);
  const float* a = floats_of(tensors.at(owner_of_a(layer) + ".lora_a"));
  const float* b = floats_of(tensors.at(layer + ".lora_b"));
  const float* lengths =
      lora.is_decomposed ? floats_of(tensors.at(layer + ".lora_magnitudes")) : nullptr;
  auto* row = reinterpret_cast<float*>(weight.bytes.data());
  const int64_t inputs = weight.shape.back();
  const int64_t outputs = weight.shape[weight.shape.size() - 2];
  const int64_t rank = lora.size_of(layer).rank;
  const float scale = lora.scale(layer);
  for (int64_t output = 0; output < element_count(weight.shape) / inputs; ++output, row += inputs) {
    const float* own = a + output / outputs * rank * inputs;
    for (int64_t r = 0; r < rank; ++r) {
      const float factor = scale * b[output * rank + r];
      for (int64_t i = 0; i < inputs; ++i) row[i] += factor * own[r * inputs + i];
    }
    if (lengths != nullptr) set_length({row, static_cast<size_t>(inputs)}, lengths[output]);
  }
}

ModelConfig HostAdapter::merged(ModelConfig config) const {
  for (const std::string table : {"tokens", "output"}) {
    const bool is_replaced = lora.replaced.contains(table + ".weight");
    if (is_replaced) config.vocabulary_size = tensors.at(table + ".weight").shape[0];
    if (is_replaced || lora.layers.contains(table)) config.tied_embeddings = false;
  }
  return config;
}

void HostAdapter::require_plain(const std::string& name, std::string_view user) const {
  const char* other = lora.is_decomposed       ? "is a DoRA"
                      : !lora.replaced.empty() ? "holds whole parameters"
                      : std::ranges::any_of(lora.layers, is_table)
                          ? "changes the embeddings or the output"
                          : nullptr;
  if (other != nullptr)
    fail("{} {}, which {} cannot take. Merge it: ingot convert BASE OUT --adapter {}", name, other,
         user, name);
}

}  // namespace ingot
