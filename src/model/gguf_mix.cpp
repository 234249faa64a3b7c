#include "model/gguf_mix.h"

#include <algorithm>

namespace ingot {
namespace {

/// One of the matrices that play the same part in each layer.
struct Rank {
  int64_t index;
  int64_t count;

  bool is_early() const { return index < count / 8; }
  /// The first and last eighths, and every third of the others.
  bool is_favoured() const {
    return is_early() || index >= 7 * count / 8 || (index - count / 8) % 3 == 2;
  }
};

bool gives_values(const TensorOutline& parameter) {
  return parameter.name.ends_with("value.weight") ||
         parameter.name.ends_with("recurrence_input.weight");
}

DType for_values(const TypeMix& mix, Rank rank) {
  if (mix.size == TypeMix::Size::medium && rank.is_favoured()) return DType::q6_k;
  return mix.size == TypeMix::Size::small && rank.index < 4 ? DType::q5_k : mix.dtype;
}

DType for_down(const TypeMix& mix, Rank rank) {
  if (mix.size == TypeMix::Size::medium && rank.is_favoured()) return DType::q6_k;
  return mix.size == TypeMix::Size::small && rank.is_early() ? DType::q5_k : mix.dtype;
}

/// Rows that are not whole blocks take the next finer type with shorter blocks, or else f16.
DType fitted(DType dtype, int64_t width) {
  if (width % block_length(dtype) == 0) return dtype;
  if (dtype == DType::q4_k) return fitted(DType::q5_0, width);
  if (dtype == DType::q5_k) return fitted(DType::q5_1, width);
  return dtype == DType::q6_k ? fitted(DType::q8_0, width) : DType::f16;
}

}  // namespace

bool needs_f32_in_gguf(const TensorOutline& parameter) {
  return parameter.role == ParameterRole::exact || parameter.role == ParameterRole::filter ||
         parameter.name == "positions.weight";
}

void assign_types(const TypeMix& mix, const ModelConfig& config,
                  std::vector<TensorOutline>& parameters) {
  const std::string_view output = config.tied_embeddings ? "tokens.weight" : "output.weight";
  const bool has_few_bits = is_quantized(mix.dtype) && mix.dtype != DType::q8_0;
  Rank values{0, std::ranges::count_if(parameters, gives_values)};
  for (TensorOutline& parameter : parameters) {
    DType dtype = mix.dtype;
    if (needs_f32_in_gguf(parameter)) {
      dtype = DType::f32;
    } else if (parameter.name == output && has_few_bits) {
      dtype = DType::q6_k;
    } else if (gives_values(parameter)) {
      dtype = for_values(mix, values);
      ++values.index;
    } else if (parameter.name.ends_with("down.weight")) {
      const int64_t layer = std::stoll(parameter.name.substr(parameter.name.find('.') + 1));
      dtype = for_down(mix, {layer, config.layer_count});
    }
    parameter.dtype = fitted(dtype, parameter.shape.back());
  }
}

}  // namespace ingot
