#include "ops/shared/simd_rows.h"

#include <cmath>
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

using simd::Batch;
using simd::ByRow;
using simd::Row;
using simd::Rows;

HWY_INLINE void fetch_next(Batch batch, Rows x, size_t row, size_t index) {
  fetch_next(x[row], batch.count * x.stride, index);
}

/// Fills a row of the result from `value(index, lanes)`.
template <typename Value>
HWY_INLINE void write(Batch batch, Row y, const Value& value) {
  // Only whole lines can bypass the cache.
  constexpr size_t line_bytes = 64;
  const size_t line = line_bytes / size_of(y.dtype);
  const size_t lead = -std::bit_cast<uintptr_t>(y.data) / size_of(y.dtype) % line;
  size_t done = 0;
  if (batch.bypasses_cache && lead <= batch.width) {
    for (; done < lead; done += hn::Lanes(floats)) {
      const size_t lanes = std::min(hn::Lanes(floats), lead - done);
      store(value(done, lanes), y, done, lanes);
    }
    const size_t end = batch.width - (batch.width - lead) % line;
    for (done = lead; done < end; done += hn::Lanes(floats))
      stream(value(done, hn::Lanes(floats)), y, done);
  }
  for_each_vector(batch.width - done, [&](size_t i, size_t lanes) INGOT_STEP {
    store(value(done + i, lanes), y, done + i, lanes);
  });
}

ByRow<float> finite_maxima_of(Batch batch, Rows rows) {
  ByRow<float> maxima{};
  const auto pass = [&](Rows x) INGOT_STEP {
    for (size_t row = 0; row < batch.count; ++row) maxima[row] = largest_of(x[row], batch.width);
  };
  for_type(pass, rows);
  return maxima;
}

ByRow<float> exp_shifted_rows(Batch batch, Rows rows, const ByRow<float>& shifts, float* y) {
  ByRow<float> sums{};
  const auto pass = [&](Rows x) INGOT_STEP {
    for (size_t row = 0; row < batch.count; ++row) {
      sums[row] =
          sum_exponentials(x[row], shifts[row], y != nullptr ? y + row * batch.width : nullptr,
                           batch.width, batch.count * x.stride);
    }
  };
  for_type(pass, rows);
  return sums;
}

HWY_INLINE void map_typed(Batch batch, Rows x, const ByRow<simd::Mapping>& mappings, Rows y,
                          bool is_exponential) {
  for (size_t row = 0; row < batch.count; ++row) {
    const simd::Mapping mapping = mappings[row];
    write(batch, y[row], [&](size_t i, size_t lanes) INGOT_STEP {
      if (is_exponential) fetch_next(batch, x, row, i);
      Vector value = hn::Sub(load(x[row], i, lanes), splat(mapping.shift));
      if (is_exponential) value = exponential(value);
      return hn::MulAdd(value, splat(mapping.factor), splat(mapping.offset));
    });
  }
}

void map_rows_of(Batch batch, Rows source, const ByRow<simd::Mapping>& mappings, Rows destination,
                 bool is_exponential) {
  const auto from = [&](Rows x) INGOT_STEP {
    const auto into = [&](Rows y) INGOT_STEP {
      for_flag(is_exponential,
               [&](bool flag) INGOT_STEP { map_typed(batch, x, mappings, y, flag); });
    };
    for_type(into, destination);
  };
  for_type(from, source);
}

HWY_INLINE void differentiate_typed(Batch batch, simd::SoftmaxGradient rows) {
  // The upstream gradient of an output that was masked may be anything.
  const Vector masked = splat(rows.is_logarithmic ? -std::numeric_limits<float>::infinity() : 0);
  const auto upstream = [&](Vector y, size_t row, size_t i, size_t lanes) INGOT_STEP {
    return hn::IfThenZeroElse(hn::Eq(y, masked), load(rows.dy[row], i, lanes));
  };
  ByRow<float> totals{};
  for (size_t row = 0; row < batch.count; ++row) {
    totals[row] = sum_over(batch.width, [&](size_t i, size_t lanes) INGOT_STEP {
      const Vector y = load(rows.y[row], i, lanes);
      const Vector dy = upstream(y, row, i, lanes);
      return rows.is_logarithmic ? dy : hn::Mul(y, dy);
    });
  }
  for (size_t row = 0; row < batch.count; ++row) {
    const Vector total = splat(totals[row]);
    write(batch, rows.dx[row], [&](size_t i, size_t lanes) INGOT_STEP {
      fetch_next(batch, rows.y, row, i);
      fetch_next(batch, rows.dy, row, i);
      const Vector y = load(rows.y[row], i, lanes);
      const Vector dy = upstream(y, row, i, lanes);
      const Vector dx = rows.is_logarithmic ? hn::NegMulAdd(exponential(y), total, dy)
                                            : hn::Mul(y, hn::Sub(dy, total));
      return hn::Mul(dx, splat(rows.scale));
    });
  }
}

void differentiate_softmax_of(Batch batch, const simd::SoftmaxGradient& rows) {
  const auto pass = [&](Rows y, Rows dy, Rows dx) INGOT_STEP {
    for_flag(rows.is_logarithmic, [&](bool is_logarithmic) INGOT_STEP {
      differentiate_typed(batch, {y, dy, dx, rows.scale, is_logarithmic});
    });
  };
  for_type(pass, rows.y, rows.dy, rows.dx);
}

/// A row of a norm's input, with its statistics.
struct NormRow {
  HWY_INLINE NormRow(simd::Norm norm, size_t row)
      : x(norm.x[row]),
        mean(norm.is_centered ? norm.statistics[2 * row] : 0),
        scale(norm.statistics[2 * row + 1]) {}

  HWY_INLINE Vector unit(size_t i, size_t lanes) const {
    return hn::Mul(hn::Sub(load(x, i, lanes), splat(mean)), splat(scale));
  }

  Row x;
  float mean;
  float scale;
};

HWY_INLINE void measure(Batch batch, simd::Norm norm, float epsilon) {
  const auto width = static_cast<float>(batch.width);
  ByRow<float> means{};
  for (size_t row = 0; norm.is_centered && row < batch.count; ++row) {
    means[row] = sum_over(batch.width, [&](size_t i, size_t lanes)
                                           INGOT_STEP { return load(norm.x[row], i, lanes); }) /
                 width;
  }
  for (size_t row = 0; row < batch.count; ++row) {
    const float mean = norm.is_centered ? means[row] : 0;
    const float spread = sum_over(batch.width, [&](size_t i, size_t lanes) INGOT_STEP {
      const Vector distance = hn::Sub(load(norm.x[row], i, lanes), splat(mean));
      return hn::Mul(distance, distance);
    });
    norm.statistics[2 * row] = mean;
    norm.statistics[2 * row + 1] = 1 / std::sqrt(spread / width + epsilon);
  }
}

HWY_INLINE void normalise_typed(Batch batch, simd::Norm norm, const float* bias, Rows y) {
  for (size_t row = 0; row < batch.count; ++row) {
    const NormRow own(norm, row);
    write(batch, y[row], [&](size_t i, size_t lanes) INGOT_STEP {
      fetch_next(batch, norm.x, row, i);
      const Vector offset = bias != nullptr ? load(bias + i, lanes) : splat(0);
      return hn::MulAdd(own.unit(i, lanes), load(norm.weight + i, lanes), offset);
    });
  }
}

void normalise_rows(Batch batch, const simd::Norm& norm, float epsilon, const float* bias,
                    Rows result) {
  const auto pass = [&](Rows x, Rows y) INGOT_STEP {
    for_flag(norm.is_centered, [&](bool is_centered) INGOT_STEP {
      const simd::Norm own{x, norm.weight, norm.statistics, is_centered};
      measure(batch, own, epsilon);
      normalise_typed(batch, own, bias, y);
    });
  };
  for_type(pass, norm.x, result);
}

HWY_INLINE void differentiate_typed(Batch batch, simd::Norm norm, simd::NormGradient gradient) {
  const auto width = static_cast<float>(batch.width);
  ByRow<float> slopes{};
  ByRow<float> shifts{};
  for (size_t row = 0; row < batch.count; ++row) {
    const NormRow own(norm, row);
    Vector weighted_total = splat(0);
    const float along = sum_over(batch.width, [&](size_t i, size_t lanes) INGOT_STEP {
      const Vector weighted =
          hn::Mul(load(gradient.dy[row], i, lanes), load(norm.weight + i, lanes));
      weighted_total = hn::Add(weighted_total, weighted);
      return hn::Mul(weighted, own.unit(i, lanes));
    });
    slopes[row] = along / width;
    if (norm.is_centered) shifts[row] = hn::ReduceSum(floats, weighted_total) / width;
  }
  for (size_t row = 0; row < batch.count; ++row) {
    const NormRow own(norm, row);
    const Vector slope = splat(slopes[row]);
    const Vector shift = splat(shifts[row]);
    write(batch, gradient.dx[row], [&](size_t i, size_t lanes) INGOT_STEP {
      fetch_next(batch, norm.x, row, i);
      fetch_next(batch, gradient.dy, row, i);
      const Vector unit = own.unit(i, lanes);
      const Vector dy = load(gradient.dy[row], i, lanes);
      if (gradient.sums != nullptr) {
        float* sums = gradient.sums + i;
        store(hn::MulAdd(dy, unit, load(sums, lanes)), sums, lanes);
        store(hn::Add(dy, load(sums + batch.width, lanes)), sums + batch.width, lanes);
      }
      const Vector dx =
          hn::NegMulAdd(unit, slope, hn::MulSub(dy, load(norm.weight + i, lanes), shift));
      const Vector carried =
          gradient.dsum.data != nullptr ? load(gradient.dsum[row], i, lanes) : splat(0);
      // Rounded before the sum, so that it is the same as where another op adds `dsum`.
      return hn::Add(hn::MulAdd(dx, splat(own.scale), splat(0)), carried);
    });
  }
}

void differentiate_norm_of(Batch batch, const simd::Norm& norm,
                           const simd::NormGradient& gradient) {
  const auto pass = [&](Rows x, Rows dy, Rows dsum, Rows dx) INGOT_STEP {
    differentiate_typed(batch, {x, norm.weight, norm.statistics, norm.is_centered},
                        {dy, dsum, dx, gradient.sums});
  };
  for_type(pass, norm.x, gradient.dy, gradient.dsum, gradient.dx);
}

}  // namespace ingot::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ingot::simd {

HWY_EXPORT(finite_maxima_of);
HWY_EXPORT(exp_shifted_rows);
HWY_EXPORT(map_rows_of);
HWY_EXPORT(differentiate_softmax_of);
HWY_EXPORT(normalise_rows);
HWY_EXPORT(differentiate_norm_of);

ByRow<float> finite_maxima(const Batch& batch, Rows x) {
  return HWY_DYNAMIC_DISPATCH(finite_maxima_of)(batch, x);
}

ByRow<float> exp_shifted(const Batch& batch, Rows x, const ByRow<float>& shifts, float* y) {
  return HWY_DYNAMIC_DISPATCH(exp_shifted_rows)(batch, x, shifts, y);
}

void map_rows(const Batch& batch, Rows x, const ByRow<Mapping>& mappings, Rows y,
              bool is_exponential) {
  HWY_DYNAMIC_DISPATCH(map_rows_of)(batch, x, mappings, y, is_exponential);
}

void differentiate_softmax(const Batch& batch, const SoftmaxGradient& gradient) {
  HWY_DYNAMIC_DISPATCH(differentiate_softmax_of)(batch, gradient);
}

void normalise(const Batch& batch, const Norm& norm, float epsilon, const float* bias, Rows y) {
  HWY_DYNAMIC_DISPATCH(normalise_rows)(batch, norm, epsilon, bias, y);
}

void differentiate_norm(const Batch& batch, const Norm& norm, const NormGradient& gradient) {
  HWY_DYNAMIC_DISPATCH(differentiate_norm_of)(batch, norm, gradient);
}

}  // namespace ingot::simd
#endif
