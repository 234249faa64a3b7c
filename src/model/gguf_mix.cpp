#include "model/gguf_mix.h"

#include <algorithm>

#include "model/placement.h"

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

using enum DType;
using enum TypeMix::Size;

bool is_non_linear(const TypeMix& mix) { return mix.dtype == iq4_nl || mix.dtype == iq4_xs; }

/// For attention's output, which only the coarsest mixes spare.
DType for_attention_output(const TypeMix& mix) {
  if (mix.dtype == q2_k) return q3_k;
  if (mix.dtype != q3_k || mix.size == plain) return mix.dtype;
  return mix.size == large ? q5_k : q4_k;
}

/// `are_shared` by four query heads or more, so that more bits cost little.
DType for_values(const TypeMix& mix, Rank rank, bool are_shared) {
  if (mix.dtype == q2_k) return are_shared ? q4_k : q3_k;
  if (mix.dtype == q3_k)
    return mix.size == medium && rank.index < 2 ? q5_k : for_attention_output(mix);
  if (mix.size == medium && rank.is_favoured()) return q6_k;
  const bool is_finer = is_non_linear(mix) ? are_shared : mix.size == small && rank.index < 4;
  return is_finer ? q5_k : mix.dtype;
}

DType for_down(const TypeMix& mix, Rank rank, bool is_calibrated) {
  if (mix.dtype == q3_k && mix.size == medium && rank.index < rank.count / 16) return q5_k;
  if (mix.dtype == q2_k || mix.dtype == q3_k) return for_attention_output(mix);
  if (mix.size == medium && rank.is_favoured()) return q6_k;
  if (!rank.is_early()) return mix.dtype;
  if (is_calibrated && mix.dtype == q4_0) return q4_1;
  if (is_calibrated && mix.dtype == q5_0) return q5_1;
  return mix.size == small || (is_non_linear(mix) && !is_calibrated) ? q5_k : mix.dtype;
}

/// Rows that are not whole blocks take the next finer type with shorter blocks, or else f16.
DType fitted(DType dtype, int64_t width) {
  if (width % block_length(dtype) == 0) return dtype;
  switch (dtype) {
    case q2_k:
    case q3_k: return fitted(q4_0, width);
    case iq4_xs: return fitted(iq4_nl, width);
    case q4_k: return fitted(q5_0, width);
    case q5_k: return fitted(q5_1, width);
    case q6_k: return fitted(q8_0, width);
    default: return f16;
  }
}

}  // namespace

bool needs_f32_in_gguf(const TensorOutline& parameter) {
  return parameter.role == ParameterRole::exact || parameter.role == ParameterRole::filter ||
         parameter.name == "positions.weight";
}

void assign_types(const TypeMix& mix, const ModelConfig& config,
                  std::vector<TensorOutline>& parameters, bool is_calibrated) {
  const std::string_view output = config.tied_embeddings ? "tokens.weight" : "output.weight";
  const bool has_few_bits = is_quantized(mix.dtype) && mix.dtype != DType::q8_0;
  Rank values{0, std::ranges::count_if(parameters, gives_values)};
  for (TensorOutline& parameter : parameters) {
    DType dtype = mix.dtype;
    if (needs_f32_in_gguf(parameter)) {
      dtype = DType::f32;
    } else if (mix.dtype == mxfp4 && config.extras.expert_count > 0) {
      if (parameter.role != ParameterRole::experts) dtype = q8_0;
    } else if (parameter.name == output && has_few_bits) {
      dtype = DType::q6_k;
    } else if (gives_values(parameter)) {
      dtype = for_values(mix, values, config.head_count >= 4 * config.key_value_heads());
      ++values.index;
    } else if (parameter.name.ends_with("down.weight")) {
      const auto layer =
          static_cast<int64_t>(layer_of_parameter(parameter.name, SIZE_MAX).value_or(0));
      dtype = for_down(mix, {layer, config.layer_count}, is_calibrated);
    } else if (parameter.name.ends_with("attention_output.weight")) {
      dtype = for_attention_output(mix);
    }
    parameter.dtype = fitted(dtype, parameter.shape.back());
  }
}

}  // namespace ingot
