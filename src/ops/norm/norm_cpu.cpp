#include <cmath>

#include "kernels/norm.h"
#include "ops/shared/host_memory.h"
#include "ops/shared/simd.h"

namespace ingot::kernels {
namespace {

float* load_normalised(const Input& x, const Input& statistics, size_t row, size_t width,
                       Scratch& scratch) {
  const float* values = load_floats(x, row * width, width, scratch);
  const float mean = elements<float>(statistics)[2 * row];
  const float scale = elements<float>(statistics)[2 * row + 1];
  float* unit = scratch.floats(width);
  for (size_t i = 0; i < width; ++i) unit[i] = (values[i] - mean) * scale;
  return unit;
}

}  // namespace

void run_on_host(const NormForward& arguments, ThreadPool& threads) {
  const size_t width = arguments.rows.width;
  const auto count = static_cast<float>(width);
  const float* weight = elements<float>(arguments.weight);
  const float* bias = elements<float>(arguments.bias);
  float* statistics = elements<float>(arguments.statistics);
  threads.for_each(arguments.rows.count, grain_for(width), [&](size_t row, Scratch& scratch) {
    const float* x = load_floats(arguments.x, row * width, width, scratch);
    float* y = scratch.floats(width);
    const float mean = arguments.centered ? simd::sum(x, width) / count : 0;
    for (size_t i = 0; i < width; ++i) y[i] = x[i] - mean;
    const float scale = 1 / std::sqrt(simd::dot(y, y, width) / count + arguments.epsilon);
    for (size_t i = 0; i < width; ++i) y[i] = y[i] * scale * weight[i] + (bias ? bias[i] : 0);
    store_floats(arguments.y, row * width, width, y);
    statistics[2 * row] = mean;
    statistics[2 * row + 1] = scale;
  });
}

void run_on_host(const NormBackward& arguments, ThreadPool& threads) {
  const size_t width = arguments.rows.width;
  const auto count = static_cast<float>(width);
  const float* weight = elements<float>(arguments.weight);
  threads.for_each(arguments.rows.count, grain_for(width), [&](size_t row, Scratch& scratch) {
    const float* unit = load_normalised(arguments.x, arguments.statistics, row, width, scratch);
    const float* dy = load_floats(arguments.dy, row * width, width, scratch);
    float* dx = scratch.floats(width);
    for (size_t i = 0; i < width; ++i) dx[i] = dy[i] * weight[i];
    const float shift = arguments.centered ? simd::sum(dx, width) / count : 0;
    const float stretch = simd::dot(dx, unit, width) / count;
    const float scale = elements<float>(arguments.statistics)[2 * row + 1];
    for (size_t i = 0; i < width; ++i) dx[i] = (dx[i] - shift - unit[i] * stretch) * scale;
    store_floats(arguments.dx, row * width, width, dx);
  });
}

void run_on_host(const NormParameterGradients& arguments, ThreadPool& threads) {
  const size_t width = arguments.width;
  const size_t chunk_rows = arguments.chunk_rows;
  const size_t chunk_count = (arguments.row_count + chunk_rows - 1) / chunk_rows;
  threads.for_each(chunk_count, 1, [&](size_t chunk, Scratch& scratch) {
    float* weight_sums = elements<float>(arguments.partials) + 2 * chunk * width;
    float* bias_sums = weight_sums + width;
    std::fill_n(weight_sums, 2 * width, 0.0F);
    const size_t end = std::min<size_t>(arguments.row_count, (chunk + 1) * chunk_rows);
    for (size_t row = chunk * chunk_rows; row < end; ++row) {
      const Scratch::Scope scope(scratch);
      const float* unit = load_normalised(arguments.x, arguments.statistics, row, width, scratch);
      const float* dy = load_floats(arguments.dy, row * width, width, scratch);
      for (size_t i = 0; i < width; ++i) {
        weight_sums[i] += dy[i] * unit[i];
        bias_sums[i] += dy[i];
      }
    }
  });
}

}  // namespace ingot::kernels
