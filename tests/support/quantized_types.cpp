#include "support/quantized_types.h"

#include <gtest/gtest.h>

#include <cmath>
#include <numeric>
#include <random>

#include "core/dtype.h"
#include "ops/quantized/quantize.h"

namespace ingot::testing {
namespace {

double typical_size(std::span<const float> values) {
  return std::sqrt(std::inner_product(values.begin(), values.end(), values.begin(), 0.0) /
                   static_cast<double>(values.size()));
}

}  // namespace

std::vector<DType> quantized_types() {
  std::vector<DType> types;
  for (const DTypeInfo& info : dtype_table) {
    if (info.kind == DTypeInfo::Kind::quantized) types.push_back(parse_dtype(info.name));
  }
  return types;
}

std::vector<DType> quantized_types_for(const Device& device) {
  using enum DType;
  if (!device.info().is_software) return quantized_types();
  return {q8_0, q4_0, q4_1, q5_0, q5_1, q4_k, q5_k, q6_k, q2_k, mxfp4, iq2_xs};
}

std::vector<std::byte> blocks_like(DType dtype, std::vector<float>& values) {
  std::vector<std::byte> bytes(size_of(dtype, std::ssize(values)));
  if (can_quantize(dtype)) {
    EXPECT_TRUE(quantize(dtype, values.data(), bytes.data(), values.size()));
    widen(dtype, bytes.data(), values.data(), values.size());
    return bytes;
  }
  const double wanted = typical_size(values);
  std::mt19937 random(std::bit_cast<uint32_t>(values.front()));
  for (int64_t first = 0; first < std::ssize(values);) {
    const std::span block(&bytes[size_of(dtype, first)], size_of(dtype));
    const std::span own(&values[first], block_length(dtype));
    for (std::byte& byte : block) byte = static_cast<std::byte>(random());
    widen(dtype, block.data(), own.data(), own.size());
    const double ratio = typical_size(own) / wanted;
    if (ratio > 0.25 && ratio < 2) first += block_length(dtype);
  }
  return bytes;
}

}  // namespace ingot::testing
