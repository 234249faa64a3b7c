#include "core/dtype.h"

#include <fmt/ranges.h>
#include <hwy/base.h>

#include <ranges>

#include "core/blocks.h"
#include "core/error.h"

namespace ingot {
namespace {

template <typename From, typename To>
void convert(const void* source, void* destination, size_t count) {
  for (size_t i = 0; i < count; ++i) {
    From from;
    hwy::CopyBytes<sizeof(From)>(static_cast<const std::byte*>(source) + i * sizeof(From), &from);
    const auto to = hwy::ConvertScalarTo<To>(from);
    hwy::CopyBytes<sizeof(To)>(&to, static_cast<std::byte*>(destination) + i * sizeof(To));
  }
}

}  // namespace

std::string_view to_string(DType dtype) { return info_of(dtype).name; }

DType parse_dtype(std::string_view name) {
  for (size_t i = 0; i < dtype_table.size(); ++i) {
    if (dtype_table[i].name == name) return static_cast<DType>(i);
  }
  fail("unknown type '{}'; the types are {}", name,
       fmt::join(dtype_table | std::views::transform(&DTypeInfo::name), ", "));
}

void widen(DType dtype, const std::byte* source, float* destination, size_t count) {
  if (is_quantized(dtype)) return blocks::unpack(dtype, source, destination, count);
  switch (dtype) {
    case DType::f32: return convert<float, float>(source, destination, count);
    case DType::bf16: return convert<hwy::bfloat16_t, float>(source, destination, count);
    case DType::f16: return convert<hwy::float16_t, float>(source, destination, count);
    default: fail("expected floating-point values, got {}", to_string(dtype));
  }
}

void narrow(DType dtype, const float* source, std::byte* destination, size_t count) {
  switch (dtype) {
    case DType::f32: return convert<float, float>(source, destination, count);
    case DType::bf16: return convert<float, hwy::bfloat16_t>(source, destination, count);
    case DType::f16: return convert<float, hwy::float16_t>(source, destination, count);
    default: fail("expected floating-point values, got {}", to_string(dtype));
  }
}

}  // namespace ingot
