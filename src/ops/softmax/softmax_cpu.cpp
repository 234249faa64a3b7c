#include <cmath>
#include <limits>

#include "kernels/softmax.h"
#include "ops/shared/host_memory.h"
#include "ops/shared/simd_rows.h"
#include "ops/softmax/softmax.h"

namespace ingot::kernels {
namespace {

constexpr float minus_infinity = -std::numeric_limits<float>::infinity();

/// The first `count` values of a row, scaled and masked.
simd::Row load_masked(const Softmax& arguments, size_t row, size_t count, Scratch& scratch) {
  const Masking masking = arguments.masking;
  const auto kind = static_cast<MaskKind>(masking.kind);
  const simd::Row x = simd::row_at(arguments.x, row * arguments.x_stride);
  if (kind == MaskKind::none && masking.scale == 1) return x;

  float* values = scratch.floats(count);
  simd::map_row(x, {.factor = masking.scale}, values, count);
  if (kind == MaskKind::none) return values;

  const size_t place = masking.first_row + row;
  const size_t plane = place / masking.inner_count;
  const size_t start = plane / masking.middle_count * masking.outer_stride +
                       plane % masking.middle_count * masking.middle_stride +
                       place % masking.inner_count * masking.inner_stride - masking.first_index;
  if (kind == MaskKind::boolean) {
    const uint8_t* flags = elements<uint8_t>(arguments.flags) + start;
    for (size_t i = 0; i < count; ++i) {
      values[i] = flags[i * masking.column_stride] != 0 ? values[i] : minus_infinity;
    }
  } else {
    const float* addends =
        load_floats(arguments.addends, start, count, scratch, masking.column_stride);
    for (size_t i = 0; i < count; ++i) {
      values[i] = addends[i] == minus_infinity ? minus_infinity : values[i] + addends[i];
    }
  }
  return values;
}

}  // namespace

void run_on_host(const Softmax& arguments, ThreadPool& threads) {
  const size_t width = arguments.rows.width;
  const size_t query_count = arguments.masking.query_count;
  simd::for_each_row(threads, arguments.rows.count, width, [&](size_t row, Scratch& scratch) {
    const size_t later =
        query_count == 0 ? 0 : query_count - 1 - (arguments.masking.first_row + row) % query_count;
    const size_t visible = width - std::min(later, width);
    const simd::Row x = load_masked(arguments, row, visible, scratch);
    const simd::Row y = simd::row_at(arguments.y, row * arguments.y_stride);
    const float maximum = simd::finite_maximum(x, visible);
    float* exponentials = arguments.logarithmic ? nullptr : scratch.floats(visible);
    const float sum = simd::exp_shifted(x, maximum, exponentials, visible);
    if (arguments.logarithmic) {
      simd::map_row(x, {.shift = maximum, .offset = sum == 0 ? 0 : -std::log(sum)}, y, visible);
    } else {
      simd::map_row(exponentials, {.factor = sum == 0 ? 0 : 1 / sum}, y, visible);
    }
    if (visible == width) return;
    float* hidden = scratch.floats(width - visible);
    std::fill_n(hidden, width - visible, arguments.logarithmic ? minus_infinity : 0);
    store_floats(arguments.y, row * arguments.y_stride + visible, width - visible, hidden);
  });
}

void run_on_host(const SoftmaxBackward& arguments, ThreadPool& threads) {
  const size_t width = arguments.rows.width;
  simd::for_each_row(threads, arguments.rows.count, width, [&](size_t row, Scratch& /*scratch*/) {
    simd::differentiate_softmax({.y = simd::row_at(arguments.y, row * arguments.y_stride),
                                 .dy = simd::row_at(arguments.dy, row * arguments.dy_stride),
                                 .dx = simd::row_at(arguments.dx, row * arguments.dx_stride),
                                 .scale = arguments.scale,
                                 .is_logarithmic = arguments.logarithmic != 0},
                                width);
  });
}

}  // namespace ingot::kernels
