#include <cmath>

#include "kernels/norm_backward.h"
#include "kernels/norm_forward.h"
#include "ops/norm/norm.h"
#include "ops/shared/host_memory.h"
#include "ops/shared/simd_rows.h"

namespace ingot::kernels {
namespace {

/// One head of one row.
struct Head {
  size_t start(size_t stride) const {
    return number / heads.count * stride + number % heads.count * width;
  }

  simd::Row of(const Binding& x, size_t stride) const { return simd::row_at(x, start(stride)); }

  Heads heads;
  size_t number;
  size_t width;
};

/// Writes x plus the residual, as it is then stored.
void add_residual(const NormForward& arguments, const Head& head, Scratch& scratch) {
  const NormStrides& strides = arguments.strides;
  const float* x = load_floats(arguments.x, head.start(strides.x), head.width, scratch);
  const float* residual =
      load_floats(arguments.residual, head.start(strides.residual), head.width, scratch);
  float* sum = room_for(arguments.sum, head.start(strides.sum), head.width, scratch);
  for (size_t i = 0; i < head.width; ++i) sum[i] = x[i] + residual[i];
  store_floats(arguments.sum, head.start(strides.sum), head.width, sum);
}

}  // namespace

void run_on_host(const NormForward& arguments, ThreadPool& threads) {
  const size_t width = arguments.rows.width;
  const auto count = static_cast<float>(width);
  const NormStrides& strides = arguments.strides;
  const float* weight = elements<float>(arguments.weight);
  const float* bias = elements<float>(arguments.bias);
  float* statistics = elements<float>(arguments.statistics);
  simd::for_each_row(threads, arguments.rows.count, width, [&](size_t number, Scratch& scratch) {
    const Head head{arguments.heads, number, width};
    if (arguments.has_residual) add_residual(arguments, head, scratch);
    const simd::Row x = arguments.has_residual ? head.of(arguments.sum, strides.sum)
                                               : head.of(arguments.x, strides.x);
    const float mean = head.heads.centered ? simd::sum(x, width) / count : 0;
    const float scale = 1 / std::sqrt(simd::spread_of(x, mean, width) / count + arguments.epsilon);
    simd::normalise({x, weight, mean, scale}, bias, head.of(arguments.y, strides.y), width);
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
  const NormGradientStrides& strides = arguments.strides;
  threads.for_each(group_count, 1, [&](size_t group, Scratch& /*scratch*/) {
    float* sums =
        use == Partials::none ? nullptr : elements<float>(arguments.partials) + 2 * group * width;
    if (use == Partials::overwrite) std::fill_n(sums, 2 * width, 0.0F);
    for (size_t number = group * count / group_count; number < (group + 1) * count / group_count;
         ++number) {
      const Head head{arguments.heads, number, width};
      const float* statistics = elements<float>(arguments.statistics) + 2 * number;
      simd::differentiate_norm({head.of(arguments.x, strides.x), elements<float>(arguments.weight),
                                statistics[0], statistics[1]},
                               {.dy = head.of(arguments.dy, strides.dy),
                                .dsum = head.of(arguments.dsum, strides.dsum),
                                .dx = head.of(arguments.dx, strides.dx),
                                .sums = sums,
                                .is_centered = head.heads.centered != 0},
                               width);
    }
  });
}

}  // namespace ingot::kernels
