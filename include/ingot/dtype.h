#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>

namespace ingot {

/// How a tensor's elements are stored. Arithmetic is always done in f32. Token ids are i32,
/// and boolean masks u8.
///
/// The quantized types are GGUF's, byte for byte. They hold frozen matrices whose rows are whole
/// blocks, for `linear`, `embedding` and `cast`.
enum class DType : uint8_t {
  f32,
  bf16,
  f16,
  i32,
  u8,
  q8_0,
  q4_0,
  q4_1,
  q5_0,
  q5_1,
  q4_k,
  q5_k,
  q6_k,
};

constexpr bool is_floating(DType dtype) { return dtype <= DType::f16; }
constexpr bool is_quantized(DType dtype) { return dtype >= DType::q8_0; }

/// How many elements are stored together: 1 unless the type is quantized.
constexpr int64_t block_length(DType dtype) {
  if (!is_quantized(dtype)) return 1;
  return dtype >= DType::q4_k ? 256 : 32;
}

/// The bytes of one block.
constexpr size_t size_of(DType dtype) {
  constexpr std::array<size_t, 13> sizes{4, 2, 2, 4, 1, 34, 18, 20, 22, 24, 144, 176, 210};
  return sizes[static_cast<size_t>(dtype)];
}

/// The bytes of `element_count` elements, which make whole blocks.
constexpr size_t size_of(DType dtype, int64_t element_count) {
  return static_cast<size_t>(element_count / block_length(dtype)) * size_of(dtype);
}

std::string_view to_string(DType dtype);

/// The inverse of `to_string`.
DType parse_dtype(std::string_view name);

}  // namespace ingot
