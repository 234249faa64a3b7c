#include <cmath>
#include <functional>

#include "kernels/arithmetic.h"
#include "ops/arithmetic/arithmetic.h"
#include "ops/shared/host_memory.h"

namespace ingot::kernels {
namespace {

template <typename Apply>
void apply_to_runs(const Arithmetic& arguments, ThreadPool& threads, Apply apply) {
  for_each_run(threads, arguments.shape, [&](const Run& run) {
    const float* a = run.load(arguments.a, arguments.a_strides);
    float* y = run.scratch.floats(run.count);
    if (arguments.has_b) {
      std::transform(a, a + run.count, run.load(arguments.b, arguments.b_strides), y, apply);
    } else {
      std::transform(
          a, a + run.count, y,
          [&, b = arguments.has_factor ? *elements<float>(arguments.factor)
                                       : arguments.scalar](float x) { return apply(x, b); });
    }
    run.store(arguments.y, y, arguments.y_strides);
  });
}

}  // namespace

void run_on_host(const Arithmetic& arguments, ThreadPool& threads) {
  const auto run = [&](auto apply) { apply_to_runs(arguments, threads, apply); };
  switch (static_cast<Operation>(arguments.operation)) {
    case Operation::add: return run(std::plus{});
    case Operation::subtract: return run(std::minus{});
    case Operation::multiply: return run(std::multiplies{});
    case Operation::divide: return run(std::divides{});
    case Operation::equal: return run([](float a, float b) { return a == b ? 1.0F : 0.0F; });
    case Operation::divide_or_zero: return run([](float a, float b) { return b == 0 ? 0 : a / b; });
    case Operation::larger: return run([](float a, float b) { return std::max(a, b); });
    case Operation::smaller: return run([](float a, float b) { return std::min(a, b); });
    case Operation::less: return run([](float a, float b) { return a < b ? 1.0F : 0.0F; });
    case Operation::less_equal: return run([](float a, float b) { return a <= b ? 1.0F : 0.0F; });
    case Operation::kept_if: return run([](float a, float b) { return b == 0 ? 0 : a; });
    case Operation::kept_unless: return run([](float a, float b) { return b == 0 ? a : 0; });
    case Operation::power: return run([](float a, float b) { return std::pow(a, b); });
  }
}

}  // namespace ingot::kernels
