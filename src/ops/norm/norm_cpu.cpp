#include <cmath>

#include "kernels/norm_backward.h"
#include "kernels/norm_forward.h"
#include "ops/norm/norm.h"
#include "ops/shared/host_memory.h"
#include "ops/shared/simd.h"

namespace ingot::kernels {
namespace {

/// One head of one row.
struct Head {
  size_t start(size_t stride) const {
    return number / heads.count * stride + number % heads.count * width;
  }

  const float* load(const Binding& x, size_t stride) const {
    return load_floats(x, start(stride), width, scratch);
  }
  float* room(const Binding& y, size_t stride) const {
    return room_for(y, start(stride), width, scratch);
  }
  void store(const Binding& y, size_t stride, const float* values) const {
    store_floats(y, start(stride), width, values);
  }

  Heads heads;
  size_t number;
  size_t width;
  Scratch& scratch;
};

/// Adds to `weight_sums`, and to the bias's after them.
void differentiate(const NormBackward& arguments, const Head& head, float* weight_sums) {
  const size_t width = head.width;
  const auto count = static_cast<float>(width);
  const float* weight = elements<float>(arguments.weight);
  const float mean = elements<float>(arguments.statistics)[2 * head.number];
  const float scale = elements<float>(arguments.statistics)[2 * head.number + 1];
  const float* x = head.load(arguments.x, arguments.strides.x);
  const float* dy = head.load(arguments.dy, arguments.strides.dy);

  float* __restrict unit = head.scratch.floats(width);
  float* __restrict weighted = head.scratch.floats(width);
  for (size_t i = 0; i < width; ++i) {
    unit[i] = (x[i] - mean) * scale;
    weighted[i] = dy[i] * weight[i];
  }
  if (weight_sums != nullptr) {
    for (size_t i = 0; i < width; ++i) weight_sums[i] += dy[i] * unit[i];
    for (size_t i = 0; i < width; ++i) weight_sums[width + i] += dy[i];
  }
  const float shift = head.heads.centered ? simd::sum(weighted, width) / count : 0;
  const float slope = simd::dot(weighted, unit, width) / count;
  const float* dsum =
      arguments.has_dsum ? head.load(arguments.dsum, arguments.strides.dsum) : nullptr;
  float* dx = head.room(arguments.dx, arguments.strides.dx);
  for (size_t i = 0; i < width; ++i) {
    dx[i] = (weighted[i] - shift - unit[i] * slope) * scale + (dsum != nullptr ? dsum[i] : 0);
  }
  head.store(arguments.dx, arguments.strides.dx, dx);
}

}  // namespace

void run_on_host(const NormForward& arguments, ThreadPool& threads) {
  const size_t width = arguments.rows.width;
  const auto count = static_cast<float>(width);
  const NormStrides& strides = arguments.strides;
  const float* weight = elements<float>(arguments.weight);
  const float* bias = elements<float>(arguments.bias);
  float* statistics = elements<float>(arguments.statistics);
  threads.for_each(arguments.rows.count, grain_for(width), [&](size_t number, Scratch& scratch) {
    const Head head{arguments.heads, number, width, scratch};
    const float* x = head.load(arguments.x, strides.x);
    if (arguments.has_residual) {
      const float* residual = head.load(arguments.residual, strides.residual);
      float* sum = head.room(arguments.sum, strides.sum);
      for (size_t i = 0; i < width; ++i) sum[i] = x[i] + residual[i];
      head.store(arguments.sum, strides.sum, sum);
      x = head.load(arguments.sum, strides.sum);
    }
    float mean = 0;
    if (head.heads.centered) {
      mean = simd::sum(x, width) / count;
      float* distances = scratch.floats(width);
      for (size_t i = 0; i < width; ++i) distances[i] = x[i] - mean;
      x = distances;
    }
    const float scale = 1 / std::sqrt(simd::dot(x, x, width) / count + arguments.epsilon);
    float* y = head.room(arguments.y, strides.y);
    for (size_t i = 0; i < width; ++i)
      y[i] = x[i] * scale * weight[i] + (bias != nullptr ? bias[i] : 0);
    head.store(arguments.y, strides.y, y);
    if (statistics == nullptr) return;
    statistics[2 * number] = mean;
    statistics[2 * number + 1] = scale;
  });
}

void run_on_host(const NormBackward& arguments, ThreadPool& threads) {
  const size_t width = arguments.rows.width;
  const size_t count = arguments.rows.count;
  const size_t group_count = arguments.group_count;
  const auto use = static_cast<Partials>(arguments.partials_use);
  threads.for_each(group_count, 1, [&](size_t group, Scratch& scratch) {
    float* sums =
        use == Partials::none ? nullptr : elements<float>(arguments.partials) + 2 * group * width;
    if (use == Partials::overwrite) std::fill_n(sums, 2 * width, 0.0F);
    for (size_t number = group * count / group_count; number < (group + 1) * count / group_count;
         ++number) {
      const Scratch::Scope scope(scratch);
      differentiate(arguments, {arguments.heads, number, width, scratch}, sums);
    }
  });
}

}  // namespace ingot::kernels
