#include "kernels/pointwise.h"
#include "ops/pointwise/pointwise.h"
#include "ops/shared/functions.h"
#include "ops/shared/host_memory.h"

namespace ingot::kernels {
namespace {

using namespace scalar;

float side_of(float x) { return x > 0 ? 1.0F : x < 0 ? -1.0F : 0.0F; }

float value_of(Function function, float x) {
  switch (function) {
    case Function::exponential: return std::exp(x);
    case Function::sigmoid: return logistic(x);
    case Function::softplus: return softplus(x);
    case Function::tangent: return std::tanh(x);
    case Function::inverse_root: return 1 / std::sqrt(x);
    case Function::logarithm: return std::log(x);
    case Function::root: return std::sqrt(x);
    case Function::sine: return std::sin(x);
    case Function::cosine: return std::cos(x);
    case Function::magnitude: return std::abs(x);
    case Function::signum: return side_of(x);
    case Function::whole_below: return std::floor(x);
    case Function::nearest_whole: break;
  }
  return std::nearbyint(x);
}

float derivative_of(Function function, float x) {
  switch (function) {
    case Function::exponential: return std::exp(x);
    case Function::sigmoid: return logistic(x) * logistic(-x);
    case Function::softplus: return logistic(x);
    case Function::tangent: return 4 * logistic(2 * x) * logistic(-2 * x);
    case Function::inverse_root: return -0.5F / x / std::sqrt(x);
    case Function::logarithm: return 1 / x;
    case Function::root: return 0.5F / std::sqrt(x);
    case Function::sine: return std::cos(x);
    case Function::cosine: return -std::sin(x);
    case Function::magnitude: return side_of(x);
    default: return 0;
  }
}

}  // namespace

void run_on_host(const ApplyFunction& arguments, ThreadPool& threads) {
  const auto function = static_cast<Function>(arguments.function);
  for_each_flat_run(threads, arguments.count, [&](const Run& run) {
    const float* x = run.load(arguments.x);
    const float* dy = arguments.has_dy ? run.load(arguments.dy) : nullptr;
    float* result = run.scratch.floats(run.count);
    for (size_t i = 0; i < run.count; ++i) {
      result[i] = dy != nullptr ? dy[i] * derivative_of(function, x[i]) : value_of(function, x[i]);
    }
    run.store(arguments.result, result);
  });
}

}  // namespace ingot::kernels
