#include <cmath>
#include <limits>

#include "kernels/softmax.h"
#include "ops/shared/host_memory.h"
#include "ops/shared/simd.h"
#include "ops/softmax/softmax.h"

namespace ingot::kernels {
namespace {

constexpr float minus_infinity = -std::numeric_limits<float>::infinity();

/// The first `count` values of a row, scaled and masked.
const float* load_masked(const Softmax& arguments, size_t row, size_t count, Scratch& scratch) {
  const Masking masking = arguments.masking;
  const auto kind = static_cast<MaskKind>(masking.kind);
  const float* x = load_floats(arguments.x, row * arguments.x_stride, count, scratch);
  if (kind == MaskKind::none && masking.scale == 1) return x;

  float* values = scratch.floats(count);
  for (size_t i = 0; i < count; ++i) values[i] = x[i] * masking.scale;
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
  threads.for_each(arguments.rows.count, grain_for(width), [&](size_t row, Scratch& scratch) {
    const size_t later =
        query_count == 0 ? 0 : query_count - 1 - (arguments.masking.first_row + row) % query_count;
    const size_t visible = width - std::min(later, width);
    const float* x = load_masked(arguments, row, visible, scratch);
    float* y = room_for(arguments.y, row * arguments.y_stride, width, scratch);
    const float maximum = simd::finite_maximum(x, visible);
    float* exponentials = scratch.floats(visible);
    const float sum = simd::exp_shifted(x, maximum, exponentials, visible);
    if (arguments.logarithmic) {
      const float log_sum = sum == 0 ? 0 : std::log(sum);
      for (size_t i = 0; i < visible; ++i) y[i] = x[i] - maximum - log_sum;
    } else {
      const float scale = sum == 0 ? 0 : 1 / sum;
      for (size_t i = 0; i < visible; ++i) y[i] = exponentials[i] * scale;
    }
    std::fill(y + visible, y + width, arguments.logarithmic ? minus_infinity : 0);
    store_floats(arguments.y, row * arguments.y_stride, width, y);
  });
}

void run_on_host(const SoftmaxBackward& arguments, ThreadPool& threads) {
  const size_t width = arguments.rows.width;
  threads.for_each(arguments.rows.count, grain_for(width), [&](size_t row, Scratch& scratch) {
    const float scale = arguments.scale;
    const float masked = arguments.logarithmic ? minus_infinity : 0;
    const float* y = load_floats(arguments.y, row * arguments.y_stride, width, scratch);
    const float* dy = load_floats(arguments.dy, row * arguments.dy_stride, width, scratch);
    float* terms = scratch.floats(width);
    for (size_t i = 0; i < width; ++i) {
      const float upstream = dy[i];
      terms[i] = y[i] == masked ? 0 : upstream;
    }
    float* dx = room_for(arguments.dx, row * arguments.dx_stride, width, scratch);
    if (arguments.logarithmic) {
      const float total = simd::sum(terms, width);
      simd::exp_shifted(y, 0, dx, width);
      for (size_t i = 0; i < width; ++i) dx[i] = (terms[i] - dx[i] * total) * scale;
    } else {
      const float total = simd::dot(y, terms, width);
      for (size_t i = 0; i < width; ++i) dx[i] = y[i] * (terms[i] - total) * scale;
    }
    store_floats(arguments.dx, row * arguments.dx_stride, width, dx);
  });
}

}  // namespace ingot::kernels
