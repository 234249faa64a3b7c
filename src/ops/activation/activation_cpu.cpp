// The gates are those of activation.slang.

#include "kernels/activation.h"
#include "ops/activation/activation.h"
#include "ops/shared/host_memory.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/activation/activation_cpu.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "ops/shared/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ingot::HWY_NAMESPACE {

// Each returns the gate, and sets its derivative.

HWY_INLINE Vector sigmoid(Vector x, Vector& derivative) {
  const Vector gate = hn::Div(splat(1), hn::Add(splat(1), exponential(hn::Neg(x))));
  derivative = hn::NegMulAdd(gate, gate, gate);
  return gate;
}

HWY_INLINE Vector normal_gate(Vector x, Vector& derivative) {
  derivative = hn::Mul(splat(0.39894228F), exponential(hn::Mul(hn::Mul(x, x), splat(-0.5F))));
  const Vector t = hn::Div(splat(1), hn::MulAdd(splat(0.2316419F), hn::Abs(x), splat(1)));
  Vector series = splat(1.33027443F);
  for (const float term : {-1.82125598F, 1.78147794F, -0.35656378F, 0.31938153F}) {
    series = hn::MulAdd(series, t, splat(term));
  }
  const Vector tail = hn::Mul(hn::Mul(derivative, t), series);
  return hn::IfThenElse(hn::Lt(x, splat(0)), tail, hn::Sub(splat(1), tail));
}

HWY_INLINE Vector tanh_gate(Vector x, Vector& derivative) {
  const Vector linear = splat(1.59576912F);
  constexpr float cubic = 0.07135482F;
  // Fused by hand: the compiler would choose otherwise for a run's last vector than for the rest.
  const Vector square = hn::Mul(x, x);
  const Vector gate = sigmoid(hn::Mul(x, hn::MulAdd(splat(cubic), square, linear)), derivative);
  derivative = hn::Mul(derivative, hn::MulAdd(splat(3 * cubic), square, linear));
  return gate;
}

HWY_INLINE Vector gate_of(Curve curve, float slope, Vector x, Vector& derivative) {
  if (curve == Curve::gelu) return normal_gate(x, derivative);
  if (curve == Curve::gelu_tanh) return tanh_gate(x, derivative);
  if (curve == Curve::silu) return sigmoid(x, derivative);
  derivative = splat(0);
  return hn::IfThenElse(hn::Gt(x, splat(0)), splat(1), splat(slope));
}

void activate(Curve curve, float slope, const float* x, const float* dy, float* result,
              size_t count) {
  for_each_vector(count, [&](size_t i, size_t lanes) HWY_ATTR {
    const Vector value = load(x + i, lanes);
    Vector derivative;
    const Vector gate = gate_of(curve, slope, value, derivative);
    store(dy == nullptr ? hn::Mul(value, gate)
                        : hn::Mul(load(dy + i, lanes), hn::MulAdd(value, derivative, gate)),
          result + i, lanes);
  });
}

}  // namespace ingot::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ingot {

HWY_EXPORT(activate);

void kernels::run_on_host(const Activation& arguments, ThreadPool& threads) {
  for_each_flat_run(threads, arguments.count, [&](const Run& run) {
    const float* dy = arguments.has_dy ? run.load(arguments.dy) : nullptr;
    float* result = run.scratch.floats(run.count);
    HWY_DYNAMIC_DISPATCH(activate)(static_cast<Curve>(arguments.curve), arguments.slope,
                                   run.load(arguments.x), dy, result, run.count);
    run.store(arguments.result, result);
  });
}

void kernels::run_on_host(const BiasedActivationGradient& arguments, ThreadPool& threads) {
  const uint32_t length = arguments.chunk_length;
  const Run::Four shape{1, 1, (arguments.row_count + length - 1) / length, arguments.width};
  for_each_run(threads, shape, [&](const Run& run) {
    float* sums = run.scratch.floats(run.count);
    std::fill_n(sums, run.count, 0);
    const uint32_t first = run.position[2] * length;
    for (uint32_t row = first; row < std::min(first + length, arguments.row_count); ++row) {
      const Scratch::Scope scope(run.scratch);
      const size_t index = size_t{row} * arguments.width + run.position[3];
      float* dx = room_for(arguments.dx, index, run.count, run.scratch);
      HWY_DYNAMIC_DISPATCH(activate)(static_cast<Curve>(arguments.curve), arguments.slope,
                                     load_floats(arguments.x, index, run.count, run.scratch),
                                     load_floats(arguments.dy, index, run.count, run.scratch), dx,
                                     run.count);
      for (size_t i = 0; i < run.count; ++i) sums[i] += dx[i];
      store_floats(arguments.dx, index, run.count, dx);
    }
    run.store(arguments.sums, sums, {0, 0, arguments.width, 1});
  });
}

}  // namespace ingot
#endif
