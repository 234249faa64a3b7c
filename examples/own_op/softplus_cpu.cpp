#include <cmath>

#include "kernels/softplus.h"
#include "ops/shared/host_memory.h"

namespace ingot::kernels {

void run_on_host(const Softplus& arguments, ThreadPool& threads) {
  for_each_flat_run(threads, arguments.count, [&](const Run& run) {
    const float* x = run.load(arguments.x);
    float* y = run.scratch.floats(run.count);
    for (size_t i = 0; i < run.count; ++i) {
      y[i] = std::max(x[i], 0.0F) + std::log1p(std::exp(-std::abs(x[i])));
    }
    run.store(arguments.y, y);
  });
}

void run_on_host(const SoftplusBackward& arguments, ThreadPool& threads) {
  for_each_flat_run(threads, arguments.count, [&](const Run& run) {
    const float* x = run.load(arguments.x);
    const float* dy = run.load(arguments.dy);
    float* dx = run.scratch.floats(run.count);
    for (size_t i = 0; i < run.count; ++i) dx[i] = dy[i] / (1 + std::exp(-x[i]));
    run.store(arguments.dx, dx);
  });
}

}  // namespace ingot::kernels
