#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

namespace ingot {

/// How a tensor's elements are stored. Arithmetic is always done in f32. Token ids are i32,
/// and boolean masks u8.
enum class DType : uint8_t { f32, bf16, f16, i32, u8 };

constexpr size_t size_of(DType dtype) {
  if (dtype == DType::u8) return 1;
  return dtype == DType::bf16 || dtype == DType::f16 ? 2 : 4;
}

constexpr bool is_floating(DType dtype) { return dtype != DType::i32 && dtype != DType::u8; }

std::string_view to_string(DType dtype);

/// The inverse of `to_string`.
DType parse_dtype(std::string_view name);

}  // namespace ingot
