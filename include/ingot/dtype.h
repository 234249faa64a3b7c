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
///
/// fp8 is E4M3. It holds frozen matrices that have a scale for each row beside them, in a `Linear`.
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
  fp8,
  q2_k,
  q3_k,
  tq1_0,
  tq2_0,
  iq4_nl,
  iq4_xs,
  mxfp4,
  nvfp4,
  iq1_s,
  iq1_m,
  iq2_xxs,
  iq2_xs,
  iq2_s,
  iq3_xxs,
  iq3_s,
};

/// A row of the table of types.
struct DTypeInfo {
  enum class Kind : uint8_t { floating, whole, quantized, scaled };

  std::string_view name;
  Kind kind;
  int64_t block_length;
  size_t block_bytes;
};

/// In the order of DType.
inline constexpr auto dtype_table = [] {
  using enum DTypeInfo::Kind;
  return std::to_array<DTypeInfo>({
      {"f32", floating, 1, 4},
      {"bf16", floating, 1, 2},
      {"f16", floating, 1, 2},
      {"i32", whole, 1, 4},
      {"u8", whole, 1, 1},
      {"q8_0", quantized, 32, 34},
      {"q4_0", quantized, 32, 18},
      {"q4_1", quantized, 32, 20},
      {"q5_0", quantized, 32, 22},
      {"q5_1", quantized, 32, 24},
      {"q4_k", quantized, 256, 144},
      {"q5_k", quantized, 256, 176},
      {"q6_k", quantized, 256, 210},
      {"fp8", scaled, 1, 1},
      {"q2_k", quantized, 256, 84},
      {"q3_k", quantized, 256, 110},
      {"tq1_0", quantized, 256, 54},
      {"tq2_0", quantized, 256, 66},
      {"iq4_nl", quantized, 32, 18},
      {"iq4_xs", quantized, 256, 136},
      {"mxfp4", quantized, 32, 17},
      {"nvfp4", quantized, 64, 36},
      {"iq1_s", quantized, 256, 50},
      {"iq1_m", quantized, 256, 56},
      {"iq2_xxs", quantized, 256, 66},
      {"iq2_xs", quantized, 256, 74},
      {"iq2_s", quantized, 256, 82},
      {"iq3_xxs", quantized, 256, 98},
      {"iq3_s", quantized, 256, 110},
  });
}();

constexpr const DTypeInfo& info_of(DType dtype) { return dtype_table[static_cast<size_t>(dtype)]; }

constexpr bool is_floating(DType dtype) { return info_of(dtype).kind == DTypeInfo::Kind::floating; }
constexpr bool is_quantized(DType dtype) {
  return info_of(dtype).kind == DTypeInfo::Kind::quantized;
}

/// How many elements are stored together: 1 unless the type is quantized.
constexpr int64_t block_length(DType dtype) { return info_of(dtype).block_length; }

/// The bytes of one block.
constexpr size_t size_of(DType dtype) { return info_of(dtype).block_bytes; }

/// The bytes of `element_count` elements, which make whole blocks.
constexpr size_t size_of(DType dtype, int64_t element_count) {
  return static_cast<size_t>(element_count / block_length(dtype)) * size_of(dtype);
}

std::string_view to_string(DType dtype);

/// The inverse of `to_string`.
DType parse_dtype(std::string_view name);

}  // namespace ingot
