#include "ops/shared/simd_rows.h"

#include <limits>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/shared/simd_rows.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "ops/shared/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ingot::HWY_NAMESPACE {

// The loops take their structs by value, as a compiler must take any store to change what a
// reference names.

using simd::Row;

HWY_INLINE void map_typed(Row x, simd::Mapping mapping, Row y, size_t count) {
  for_flag(mapping.is_exponential, [&](bool is_exponential) INGOT_STEP {
    for_each_vector(count, [&](size_t i, size_t lanes) INGOT_STEP {
      if (is_exponential) fetch_next(x, count, i);
      Vector value = hn::Sub(load(x, i, lanes), splat(mapping.shift));
      if (is_exponential) value = exponential(value);
      store(hn::MulAdd(value, splat(mapping.factor), splat(mapping.offset)), y, i, lanes);
    });
  });
}

void map_row_of(Row source, const simd::Mapping& mapping, Row destination, size_t count) {
  const auto from = [&](Row x) INGOT_STEP {
    for_type([&](Row y) INGOT_STEP { map_typed(x, mapping, y, count); }, destination);
  };
  for_type(from, source);
}

HWY_INLINE void differentiate_typed(simd::SoftmaxGradient row, size_t count) {
  // The upstream gradient of an output that was masked may be anything.
  const Vector masked = splat(row.is_logarithmic ? -std::numeric_limits<float>::infinity() : 0);
  const auto upstream = [&](Vector y, size_t i, size_t lanes) INGOT_STEP {
    return hn::IfThenZeroElse(hn::Eq(y, masked), load(row.dy, i, lanes));
  };
  const Vector total = splat(sum_over(count, [&](size_t i, size_t lanes) INGOT_STEP {
    const Vector y = load(row.y, i, lanes);
    return row.is_logarithmic ? upstream(y, i, lanes) : hn::Mul(y, upstream(y, i, lanes));
  }));
  for_each_vector(count, [&](size_t i, size_t lanes) INGOT_STEP {
    fetch_next(row.y, count, i);
    fetch_next(row.dy, count, i);
    const Vector y = load(row.y, i, lanes);
    const Vector dy = upstream(y, i, lanes);
    const Vector dx = row.is_logarithmic ? hn::NegMulAdd(exponential(y), total, dy)
                                         : hn::Mul(y, hn::Sub(dy, total));
    store(hn::Mul(dx, splat(row.scale)), row.dx, i, lanes);
  });
}

void differentiate_softmax_of(const simd::SoftmaxGradient& row, size_t count) {
  const auto pass = [&](Row y, Row dy, Row dx) INGOT_STEP {
    for_flag(row.is_logarithmic, [&](bool is_logarithmic) INGOT_STEP {
      differentiate_typed({y, dy, dx, row.scale, is_logarithmic}, count);
    });
  };
  for_type(pass, row.y, row.dy, row.dx);
}

float spread_of_row(Row row, float mean, size_t count) {
  const auto pass = [&](Row x) INGOT_STEP {
    return sum_over(count, [&](size_t i, size_t lanes) INGOT_STEP {
      const Vector distance = hn::Sub(load(x, i, lanes), splat(mean));
      return hn::Mul(distance, distance);
    });
  };
  return for_type(pass, row);
}

HWY_INLINE Vector unit_of(simd::NormRow row, Row x, size_t i, size_t lanes) {
  return hn::Mul(hn::Sub(load(x, i, lanes), splat(row.mean)), splat(row.scale));
}

void normalise_row(simd::NormRow row, const float* bias, Row result, size_t count) {
  const auto pass = [&](Row x, Row y) INGOT_STEP {
    for_each_vector(count, [&](size_t i, size_t lanes) INGOT_STEP {
      fetch_next(x, count, i);
      const Vector offset = bias != nullptr ? load(bias + i, lanes) : splat(0);
      store(hn::MulAdd(unit_of(row, x, i, lanes), load(row.weight + i, lanes), offset), y, i,
            lanes);
    });
  };
  for_type(pass, row.x, result);
}

void differentiate_norm_of(simd::NormRow row, simd::NormGradient gradient, size_t count) {
  const auto pass = [&](Row x, Row upstream, Row dsum, Row dx) INGOT_STEP {
    Vector weighted_total = splat(0);
    const float along = sum_over(count, [&](size_t i, size_t lanes) INGOT_STEP {
      const Vector weighted = hn::Mul(load(upstream, i, lanes), load(row.weight + i, lanes));
      weighted_total = hn::Add(weighted_total, weighted);
      return hn::Mul(weighted, unit_of(row, x, i, lanes));
    });
    const auto width = static_cast<float>(count);
    const Vector slope = splat(along / width);
    const Vector shift =
        splat(gradient.is_centered ? hn::ReduceSum(floats, weighted_total) / width : 0);
    for_each_vector(count, [&](size_t i, size_t lanes) INGOT_STEP {
      fetch_next(x, count, i);
      fetch_next(upstream, count, i);
      const Vector unit = unit_of(row, x, i, lanes);
      const Vector dy = load(upstream, i, lanes);
      if (gradient.sums != nullptr) {
        float* sums = gradient.sums + i;
        store(hn::MulAdd(dy, unit, load(sums, lanes)), sums, lanes);
        store(hn::Add(dy, load(sums + count, lanes)), sums + count, lanes);
      }
      const Vector own =
          hn::NegMulAdd(unit, slope, hn::MulSub(dy, load(row.weight + i, lanes), shift));
      const Vector carried = dsum.data != nullptr ? load(dsum, i, lanes) : splat(0);
      // Rounded before the sum, so that it is the same as where another op adds `dsum`.
      store(hn::Add(hn::MulAdd(own, splat(row.scale), splat(0)), carried), dx, i, lanes);
    });
  };
  for_type(pass, row.x, gradient.dy, gradient.dsum, gradient.dx);
}

}  // namespace ingot::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ingot {

HWY_EXPORT(map_row_of);
HWY_EXPORT(differentiate_softmax_of);
HWY_EXPORT(spread_of_row);
HWY_EXPORT(normalise_row);
HWY_EXPORT(differentiate_norm_of);

void simd::map_row(Row x, const Mapping& mapping, Row y, size_t count) {
  HWY_DYNAMIC_DISPATCH(map_row_of)(x, mapping, y, count);
}

void simd::differentiate_softmax(const SoftmaxGradient& row, size_t count) {
  HWY_DYNAMIC_DISPATCH(differentiate_softmax_of)(row, count);
}

float simd::spread_of(Row x, float mean, size_t count) {
  return HWY_DYNAMIC_DISPATCH(spread_of_row)(x, mean, count);
}

void simd::normalise(const NormRow& row, const float* bias, Row y, size_t count) {
  HWY_DYNAMIC_DISPATCH(normalise_row)(row, bias, y, count);
}

void simd::differentiate_norm(const NormRow& row, const NormGradient& gradient, size_t count) {
  HWY_DYNAMIC_DISPATCH(differentiate_norm_of)(row, gradient, count);
}

}  // namespace ingot
#endif
