#pragma once

#include <string>
#include <string_view>

#include "ingot/model_config.h"

// llama.cpp's names and layouts for the decoder's parameters.

namespace ingot {

/// The tensor with a divisor for each of RoPE's frequencies.
constexpr std::string_view gguf_rope_divisors = "rope_freqs.weight";

/// The value of general.architecture, which also starts the keys of a model's settings.
inline std::string_view gguf_architecture(std::string_view family) {
  return family == "mistral" ? "llama" : family;
}

struct GgufPlace {
  std::string name;
  int64_t paired_head_size = 0;  ///< Unless 0, each head's rows are `RowPairs::neighbours`.
};

/// `parameter` is "MODULE.KIND" or "blocks.N.MODULE.KIND".
GgufPlace gguf_place(const ModelConfig& config, std::string_view parameter);

/// A convolution's `[width, 1, taps]` is stored as a matrix.
inline Shape gguf_shape(const Shape& shape) {
  return shape.size() == 3 ? Shape{shape[0], shape[2]} : shape;
}

}  // namespace ingot
