#include "kernels/swiglu.h"
#include "ops/shared/host_memory.h"
#include "ops/shared/simd.h"

namespace ingot::kernels {

void run_on_host(const GateBySilu& arguments, ThreadPool& threads) {
  const Run::Four operands{0, 0, arguments.stride, 1};
  const Run::Four dense{0, 0, arguments.width, 1};
  for_each_run(threads, {1, 1, arguments.row_count, arguments.width}, [&](const Run& run) {
    const size_t count = run.count;
    const float* gate = run.load(arguments.gate, operands);
    const float* up = run.load(arguments.up, operands);
    float* result = run.scratch.floats(count);
    if (arguments.has_dy) {
      float* sigmoid = run.scratch.floats(count);
      for (size_t i = 0; i < count; ++i) sigmoid[i] = -gate[i];
      simd::exp_shifted(sigmoid, 0, sigmoid, count);
      for (size_t i = 0; i < count; ++i) sigmoid[i] = 1 / (1 + sigmoid[i]);

      const float* dy = run.load(arguments.dy, dense);
      for (size_t i = 0; i < count; ++i) result[i] = dy[i] * gate[i] * sigmoid[i];
      run.store(arguments.up_gradient, result, dense);
      for (size_t i = 0; i < count; ++i) {
        result[i] = dy[i] * up[i] * sigmoid[i] * (1 + gate[i] * (1 - sigmoid[i]));
      }
    } else {
      simd::gate_by_silu(gate, up, result, count);
    }
    run.store(arguments.result, result, dense);
  });
}

}  // namespace ingot::kernels
