#include <cmath>
#include <limits>
#include <span>

#include "kernels/softmax.h"
#include "ops/shared/host_memory.h"
#include "ops/shared/simd_rows.h"
#include "ops/softmax/softmax.h"

namespace ingot::kernels {
namespace {

constexpr float minus_infinity = -std::numeric_limits<float>::infinity();

void apply_mask(const Softmax& arguments, size_t row, std::span<float> values, Scratch& scratch) {
  const Masking masking = arguments.masking;
  const size_t place = masking.first_row + row;
  const size_t plane = place / masking.inner_count;
  const size_t start = plane / masking.middle_count * masking.outer_stride +
                       plane % masking.middle_count * masking.middle_stride +
                       place % masking.inner_count * masking.inner_stride - masking.first_index;
  if (static_cast<MaskKind>(masking.kind) == MaskKind::boolean) {
    const uint8_t* flags = elements<uint8_t>(arguments.flags) + start;
    for (size_t i = 0; i < values.size(); ++i) {
      values[i] = flags[i * masking.column_stride] != 0 ? values[i] : minus_infinity;
    }
    return;
  }
  const Scratch::Scope scope(scratch);
  const float* addends =
      load_floats(arguments.addends, start, values.size(), scratch, masking.column_stride);
  for (size_t i = 0; i < values.size(); ++i) {
    values[i] = addends[i] == minus_infinity ? minus_infinity : values[i] + addends[i];
  }
}

/// Scaled and masked.
simd::Rows load_masked(const Softmax& arguments, simd::Batch batch, Scratch& scratch) {
  const bool has_mask = static_cast<MaskKind>(arguments.masking.kind) != MaskKind::none;
  const simd::Rows x = batch.of(arguments.x, arguments.x_stride);
  if (!has_mask && arguments.masking.scale == 1) return x;

  float* values = scratch.floats(batch.count * batch.width);
  simd::ByRow<simd::Mapping> scalings;
  scalings.fill({.factor = arguments.masking.scale});
  batch.bypasses_cache = false;
  simd::map_rows(batch, x, scalings, {values, batch.width});
  for (size_t row = 0; has_mask && row < batch.count; ++row) {
    apply_mask(arguments, batch.first + row, {values + row * batch.width, batch.width}, scratch);
  }
  return {values, batch.width};
}

void write_softmax(const Softmax& arguments, const simd::Batch& batch, Scratch& scratch) {
  const simd::Rows x = load_masked(arguments, batch, scratch);
  const simd::ByRow<float> maxima = simd::finite_maxima(batch, x);
  float* exponentials = arguments.logarithmic ? nullptr : scratch.floats(batch.count * batch.width);
  const simd::ByRow<float> sums = simd::exp_shifted(batch, x, maxima, exponentials);
  simd::ByRow<simd::Mapping> mappings;
  for (size_t row = 0; row < batch.count; ++row) {
    const float sum = sums[row];
    mappings[row] = arguments.logarithmic
                        ? simd::Mapping{maxima[row], 1, sum == 0 ? 0 : -std::log(sum)}
                        : simd::Mapping{.factor = sum == 0 ? 0 : 1 / sum};
  }
  simd::map_rows(batch, arguments.logarithmic ? x : simd::Rows(exponentials, batch.width), mappings,
                 batch.of(arguments.y, arguments.y_stride));
}

/// Of one row, which does not see the keys after its query.
void write_causal_softmax(const Softmax& arguments, simd::Batch row, Scratch& scratch) {
  const size_t query_count = arguments.masking.query_count;
  const size_t later = query_count - 1 - (arguments.masking.first_row + row.first) % query_count;
  const size_t hidden_count = std::min(later, row.width);
  row.width -= hidden_count;
  write_softmax(arguments, row, scratch);
  float* hidden = scratch.floats(hidden_count);
  std::fill_n(hidden, hidden_count, arguments.logarithmic ? minus_infinity : 0);
  if (hidden_count > 0)
    store_floats(arguments.y, row.first * arguments.y_stride + row.width, hidden_count, hidden);
}

}  // namespace

void run_on_host(const Softmax& arguments, ThreadPool& threads) {
  simd::Batches batches(arguments.rows.count, arguments.rows.width, arguments.y);
  const bool is_causal = arguments.masking.query_count != 0;
  if (is_causal) batches.period = 1;
  batches.run(threads, [&](const simd::Batch& batch, Scratch& scratch) {
    is_causal ? write_causal_softmax(arguments, batch, scratch)
              : write_softmax(arguments, batch, scratch);
  });
}

void run_on_host(const SoftmaxBackward& arguments, ThreadPool& threads) {
  const simd::Batches batches(arguments.rows.count, arguments.rows.width, arguments.dx);
  batches.run(threads, [&](const simd::Batch& batch, Scratch& /*scratch*/) {
    simd::differentiate_softmax(batch, {.y = batch.of(arguments.y, arguments.y_stride),
                                        .dy = batch.of(arguments.dy, arguments.dy_stride),
                                        .dx = batch.of(arguments.dx, arguments.dx_stride),
                                        .scale = arguments.scale,
                                        .is_logarithmic = arguments.logarithmic != 0});
  });
}

}  // namespace ingot::kernels
