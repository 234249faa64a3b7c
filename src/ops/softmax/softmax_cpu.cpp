#include <cmath>

#include "kernels/softmax.h"
#include "ops/shared/host_memory.h"
#include "ops/shared/simd.h"

namespace ingot::kernels {

void run_on_host(const Softmax& arguments, ThreadPool& threads) {
  const size_t width = arguments.rows.width;
  threads.for_each(arguments.rows.count, grain_for(width), [&](size_t row, Scratch& scratch) {
    const float* x = load_floats(arguments.x, row * width, width, scratch);
    float* y = scratch.floats(width);
    const float maximum = simd::finite_maximum(x, width);
    const float sum = simd::exp_shifted(x, maximum, y, width);
    if (arguments.logarithmic) {
      const float log_sum = sum == 0 ? 0 : std::log(sum);
      for (size_t i = 0; i < width; ++i) y[i] = x[i] - maximum - log_sum;
    } else {
      const float scale = sum == 0 ? 0 : 1 / sum;
      for (size_t i = 0; i < width; ++i) y[i] *= scale;
    }
    store_floats(arguments.y, row * width, width, y);
  });
}

void run_on_host(const SoftmaxBackward& arguments, ThreadPool& threads) {
  const size_t width = arguments.rows.width;
  threads.for_each(arguments.rows.count, grain_for(width), [&](size_t row, Scratch& scratch) {
    const float* y = load_floats(arguments.y, row * width, width, scratch);
    const float* dy = load_floats(arguments.dy, row * width, width, scratch);
    float* dx = scratch.floats(width);
    if (!arguments.logarithmic) {
      const float total = simd::dot(y, dy, width);
      for (size_t i = 0; i < width; ++i) dx[i] = y[i] * (dy[i] - total);
    } else if (simd::exp_shifted(y, 0, dx, width) != 0) {
      // A wholly masked row keeps the zeros of its exponentials.
      const float total = simd::sum(dy, width);
      for (size_t i = 0; i < width; ++i) dx[i] = dy[i] - dx[i] * total;
    }
    store_floats(arguments.dx, row * width, width, dx);
  });
}

}  // namespace ingot::kernels
