#include "ops/shared/simd.h"

#include <cstring>
#include <limits>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/shared/simd.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "ops/shared/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ingot::HWY_NAMESPACE {

template <typename Stored>
void widen_from(const std::byte* source, float* destination, size_t count) {
  const hn::Rebind<Stored, Floats> stored;
  const auto* values = reinterpret_cast<const Stored*>(source);
  for_each_vector(count, [&](size_t i, size_t lanes) HWY_ATTR {
    const auto loaded = lanes == hn::Lanes(stored) ? hn::LoadU(stored, values + i)
                                                   : hn::LoadN(stored, values + i, lanes);
    store(hn::PromoteTo(floats, loaded), destination + i, lanes);
  });
}

template <typename Stored>
void narrow_to(const float* source, std::byte* destination, size_t count) {
  const hn::Rebind<Stored, Floats> stored;
  auto* values = reinterpret_cast<Stored*>(destination);
  for_each_vector(count, [&](size_t i, size_t lanes) HWY_ATTR {
    hn::StoreN(hn::DemoteTo(stored, load(source + i, lanes)), stored, values + i, lanes);
  });
}

void widen_16(DType dtype, const std::byte* source, float* destination, size_t count) {
  if (dtype == DType::bf16) return widen_from<hwy::bfloat16_t>(source, destination, count);
  widen_from<hwy::float16_t>(source, destination, count);
}

void narrow_16(DType dtype, const float* source, std::byte* destination, size_t count) {
  if (dtype == DType::bf16) return narrow_to<hwy::bfloat16_t>(source, destination, count);
  narrow_to<hwy::float16_t>(source, destination, count);
}

float sum_of(const float* x, size_t count) {
  Vector total = splat(0);
  for_each_vector(
      count, [&](size_t i, size_t lanes) HWY_ATTR { total = hn::Add(total, load(x + i, lanes)); });
  return hn::ReduceSum(floats, total);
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

float finite_maximum_of(const float* x, size_t count) {
  Vector largest = splat(std::numeric_limits<float>::lowest());
  for_each_vector(count, [&](size_t i, size_t lanes) HWY_ATTR {
    largest = hn::Max(largest, hn::LoadNOr(largest, floats, x + i, lanes));
  });
  return hn::ReduceMax(floats, largest);
}

float exp_shifted_of(const float* x, float shift, float* y, size_t count) {
  Vector total = splat(0);
  for_each_vector(count, [&](size_t i, size_t lanes) HWY_ATTR {
    const Vector value = exponential(hn::Sub(load(x + i, lanes), splat(shift)));
    store(value, y + i, lanes);
    total = hn::Add(total, hn::IfThenElseZero(hn::FirstN(floats, lanes), value));
  });
  return hn::ReduceSum(floats, total);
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

HWY_EXPORT(widen_16);
HWY_EXPORT(narrow_16);
HWY_EXPORT(sum_of);
HWY_EXPORT(dot_of);
HWY_EXPORT(finite_maximum_of);
HWY_EXPORT(exp_shifted_of);
HWY_EXPORT(gate_by_silu_of);

namespace {

/// Adds `sum_of_block(first, count)` in f64, so that a long row's rounding errors do not pile up.
template <typename SumOfBlock>
float sum_blocks(size_t count, const SumOfBlock& sum_of_block) {
  constexpr size_t block_length = 1024;
  double total = 0;
  for (size_t first = 0; first < count; first += block_length) {
    total += sum_of_block(first, std::min(block_length, count - first));
  }
  return static_cast<float>(total);
}

}  // namespace

void simd::widen(DType dtype, const std::byte* source, float* destination, size_t count) {
  if (size_of(dtype) == 2) return HWY_DYNAMIC_DISPATCH(widen_16)(dtype, source, destination, count);
  std::memcpy(destination, source, count * sizeof(float));
}

void simd::narrow(DType dtype, const float* source, std::byte* destination, size_t count) {
  if (size_of(dtype) == 2)
    return HWY_DYNAMIC_DISPATCH(narrow_16)(dtype, source, destination, count);
  std::memmove(destination, source, count * sizeof(float));
}

float simd::sum(const float* x, size_t count) {
  return sum_blocks(count, [&](size_t first, size_t length) {
    return HWY_DYNAMIC_DISPATCH(sum_of)(x + first, length);
  });
}

float simd::dot(const float* a, const float* b, size_t count) {
  return HWY_DYNAMIC_DISPATCH(dot_of)(a, b, count);
}

float simd::finite_maximum(const float* x, size_t count) {
  return HWY_DYNAMIC_DISPATCH(finite_maximum_of)(x, count);
}

float simd::exp_shifted(const float* x, float shift, float* y, size_t count) {
  return sum_blocks(count, [&](size_t first, size_t length) {
    return HWY_DYNAMIC_DISPATCH(exp_shifted_of)(x + first, shift, y + first, length);
  });
}

void simd::gate_by_silu(const float* gate, const float* up, float* y, size_t count) {
  HWY_DYNAMIC_DISPATCH(gate_by_silu_of)(gate, up, y, count);
}

}  // namespace ingot
#endif
