#include "ops/shared/simd.h"

#include <cstring>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/shared/simd.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "ops/shared/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ingot::HWY_NAMESPACE {

using simd::Row;

void convert_row(Row source, Row destination, size_t count) {
  const auto convert = [&](Row x, Row y) INGOT_STEP {
    for_each_vector(
        count, [&](size_t i, size_t lanes) INGOT_STEP { store(load(x, i, lanes), y, i, lanes); });
  };
  if (source.dtype == DType::f32) {
    for_type([&](Row y) INGOT_STEP { convert({DType::f32, source.data}, y); }, destination);
  } else {
    for_type([&](Row x) INGOT_STEP { convert(x, {DType::f32, destination.data}); }, source);
  }
}

float sum_of(Row row, size_t count) {
  const auto pass = [&](Row x) INGOT_STEP {
    return sum_over(count, [&](size_t i, size_t lanes) INGOT_STEP { return load(x, i, lanes); });
  };
  return for_type(pass, row);
}

float dot_of(const float* a, const float* b, size_t count) {
  // Four chains, as each multiply-add waits several cycles for the one before.
  const size_t step = hn::Lanes(floats);
  const auto add_product = [&](Vector& total, size_t i, size_t lanes) HWY_ATTR {
    total = hn::MulAdd(load(a + i, lanes), load(b + i, lanes), total);
  };
  Vector first = splat(0), second = first, third = first, fourth = first;
  size_t done = 0;
  for (; done + 4 * step <= count; done += 4 * step) {
    add_product(first, done, step);
    add_product(second, done + step, step);
    add_product(third, done + 2 * step, step);
    add_product(fourth, done + 3 * step, step);
  }
  for_each_vector(count - done,
                  [&](size_t i, size_t lanes) HWY_ATTR { add_product(first, done + i, lanes); });
  return hn::ReduceSum(floats, hn::Add(hn::Add(first, second), hn::Add(third, fourth)));
}

float finite_maximum_of(Row row, size_t count) {
  return for_type([&](Row x) INGOT_STEP { return largest_of(x, count); }, row);
}

float exp_shifted_of(Row row, float shift, float* y, size_t count) {
  return for_type([&](Row x) INGOT_STEP { return sum_exponentials(x, shift, y, count, count); },
                  row);
}

void gate_by_silu_of(const float* gate, const float* up, float* y, size_t count) {
  for_each_vector(count, [&](size_t i, size_t lanes) HWY_ATTR {
    const Vector x = load(gate + i, lanes);
    const Vector active = hn::Div(x, hn::Add(splat(1), exponential(hn::Neg(x))));
    store(up != nullptr ? hn::Mul(active, load(up + i, lanes)) : active, y + i, lanes);
  });
}

}  // namespace ingot::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ingot {

HWY_EXPORT(convert_row);
HWY_EXPORT(sum_of);
HWY_EXPORT(dot_of);
HWY_EXPORT(finite_maximum_of);
HWY_EXPORT(exp_shifted_of);
HWY_EXPORT(gate_by_silu_of);

void simd::widen(DType dtype, const std::byte* source, float* destination, size_t count) {
  const Row row(dtype, const_cast<std::byte*>(source));
  if (size_of(dtype) == 2) return HWY_DYNAMIC_DISPATCH(convert_row)(row, destination, count);
  std::memcpy(destination, source, count * sizeof(float));
}

void simd::narrow(DType dtype, const float* source, std::byte* destination, size_t count) {
  if (size_of(dtype) == 2)
    return HWY_DYNAMIC_DISPATCH(convert_row)(source, {dtype, destination}, count);
  std::memmove(destination, source, count * sizeof(float));
}

float simd::sum(Row x, size_t count) { return HWY_DYNAMIC_DISPATCH(sum_of)(x, count); }

float simd::dot(const float* a, const float* b, size_t count) {
  return HWY_DYNAMIC_DISPATCH(dot_of)(a, b, count);
}

float simd::finite_maximum(Row x, size_t count) {
  return HWY_DYNAMIC_DISPATCH(finite_maximum_of)(x, count);
}

float simd::exp_shifted(Row x, float shift, float* y, size_t count) {
  return HWY_DYNAMIC_DISPATCH(exp_shifted_of)(x, shift, y, count);
}

void simd::gate_by_silu(const float* gate, const float* up, float* y, size_t count) {
  HWY_DYNAMIC_DISPATCH(gate_by_silu_of)(gate, up, y, count);
}

}  // namespace ingot
#endif
