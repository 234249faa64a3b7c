#include "ops/convolution/convolution.h"

#include "ingot/autograd.h"
#include "ingot/gated.h"
#include "kernels/convolution.h"
#include "kernels/silu_convolution.h"
#include "ops/reduce/reduce.h"
#include "ops/shared/aligned_rows.h"
#include "ops/shared/checks.h"

namespace ingot {
namespace {

// A thread sums a tap's gradient over this many tokens. Fewer give more threads, and more to add
// up.
constexpr int64_t segment_length = 32;
// As in silu_convolution.cu, whose threads each have half a pack.
constexpr int64_t fused_tap_count = 4;
constexpr int64_t fused_group_size = 128;

/// The op's arguments, contiguous. Work is split only between sequences.
struct Convolution {
  View projected;
  View weight;  ///< `[taps, width]`, so that neighbouring threads read neighbours.
  View bias;
  View examples;
  bool is_gated;

  int64_t batch_count() const { return projected.shape[0]; }
  int64_t time() const { return projected.shape[1]; }
  int64_t width() const { return weight.shape[1]; }
  int64_t segment_count() const { return divide_up(time(), segment_length); }
  int64_t tap_count() const { return weight.shape[0]; }

  kernels::ConvolutionShape shape_of(Range batch) const {
    return {.batch_count = u32(batch.size()),
            .time = u32(time()),
            .width = u32(width()),
            .tap_count = u32(tap_count()),
            .has_bias = bias.present(),
            .has_examples = examples.present(),
            .is_gated = is_gated};
  }

  /// The result, or with `dy` the gradient of `projected`.
  Tensor run(const View& dy = {}) const {
    const Device& device = projected.device;
    const View result =
        View::allocate(device, {batch_count(), time(), dy.present() ? projected.shape[2] : width()},
                       projected.dtype);
    launch_in_parts(device, {batch_count()}, [&](const Part& part) {
      const Range batch = part[0];
      return plan(device, kernels::convolve,
                  {.shape = shape_of(batch),
                   .has_dy = dy.present(),
                   .projected = projected.slice(0, batch),
                   .weight = weight,
                   .bias = bias,
                   .examples = examples.slice(0, batch),
                   .dy = dy.slice(0, batch),
                   .result = result.slice(0, batch)},
                  groups_for_packs(batch.size() * time(), width()));
    });
    return Tensor(result);
  }

  /// For the gradients that each segment gives to the taps, and last to the bias.
  View allocate_sums() const {
    return View::allocate(projected.device,
                          {batch_count(), segment_count(), tap_count() + 1, width()}, DType::f32);
  }

  View tap_sums(const View& dy) const {
    const Device& device = projected.device;
    const View sums = allocate_sums();
    launch_in_parts(device, {batch_count()}, [&](const Part& part) {
      const Range batch = part[0];
      return plan(device, kernels::sum_tap_gradients,
                  {.shape = shape_of(batch),
                   .segment_length = u32(segment_length),
                   .projected = projected.slice(0, batch),
                   .examples = examples.slice(0, batch),
                   .dy = dy.slice(0, batch),
                   .sums = sums.slice(0, batch)},
                  groups_for_packs(batch.size() * segment_count() * (tap_count() + 1), width()));
    });
    return sums;
  }

  bool can_fuse_silu() const {
    return projected.device.info().cuda_capability >= 80 && size_of(projected.dtype) == 2 &&
           tap_count() == fused_tap_count &&
           (width() | projected.offset | weight.offset | bias.offset) % pack_size == 0;
  }

  /// SiLU of the result. Or with `dy` the gradient of `projected` through that, and `sums`.
  Tensor run_with_silu(const View& dy = {}, const View& sums = {}) const {
    const Device& device = projected.device;
    const View result = View::allocate(device, projected.shape, projected.dtype);
    launch_in_parts(device, {batch_count()}, [&](const Part& part) {
      const Range batch = part[0];
      const int64_t group_count =
          divide_up(batch.size() * segment_count() * width() / (pack_size / 2), fused_group_size);
      if (!dy.present()) {
        return plan_on_gpu(device, kernels::convolve_with_silu,
                           {u32(batch.size()), u32(time()), u32(width()), u32(segment_length),
                            projected.slice(0, batch), weight, bias, examples.slice(0, batch),
                            result.slice(0, batch)},
                           group_count);
      }
      return plan_on_gpu(device, kernels::convolve_with_silu_backward,
                         {u32(batch.size()), u32(time()), u32(width()), u32(segment_length),
                          projected.slice(0, batch), weight, bias, examples.slice(0, batch),
                          dy.slice(0, batch), result.slice(0, batch), sums.slice(0, batch)},
                         group_count);
    });
    return Tensor(result);
  }
};

void check_arguments(const Tensor& projected, const Tensor& weight, const Tensor& bias,
                     const Tensor& examples, bool is_gated) {
  const char* op = is_gated ? "gated_convolution" : "causal_convolution";
  require_floating(op, projected);
  require_floating(op, weight);
  require_same_device(op, projected, {weight, examples});
  if (projected.rank() != 3 || weight.rank() != 3 ||
      projected.size(2) != (is_gated ? 3 : 1) * weight.size(0) || weight.size(1) != 1 ||
      weight.size(2) == 0) {
    fail("{}: expected [batch, time, {}width] and [width, 1, taps], got {} and {}", op,
         is_gated ? "3 * " : "", to_string(projected.shape()), to_string(weight.shape()));
  }
  require_vector(op, "bias", bias, projected, weight.size(0));
  require_example_positions(op, examples, projected);
}

Tensor convolve(const Tensor& projected, const Tensor& weight, const Tensor& bias,
                const Tensor& example_positions, bool is_gated, bool has_silu = false) {
  check_arguments(projected, weight, bias, example_positions, is_gated);
  const Tensor by_tap = transpose(reshape(weight.detach(), {weight.size(0), weight.size(2)}));
  const Convolution convolution{as_dense(projected), as_dense(cast(by_tap, DType::f32)),
                                as_f32_vector(bias), as_dense(example_positions), is_gated};
  const bool is_fused = has_silu && convolution.can_fuse_silu();
  Tensor y = is_fused ? convolution.run_with_silu() : convolution.run();
  const bool learns = needs_gradient(weight) || needs_gradient(bias);
  record(y, {projected, weight, bias}, [=](const Tensor& dy) {
    const View upstream = is_fused ? as_aligned_rows(dy).reshape(dy.shape()) : as_dense(dy);
    const View partial = is_fused ? convolution.allocate_sums()
                         : learns ? convolution.tap_sums(upstream)
                                  : View{};
    Gradients gradients{
        is_fused ? convolution.run_with_silu(upstream, partial) : convolution.run(upstream),
        {},
        {}};
    if (!learns) return gradients;
    const int64_t taps = convolution.tap_count();
    const Tensor sums = sum_to(Tensor(partial), {taps + 1, convolution.width()}, DType::f32);
    const Tensor for_taps = contiguous(transpose(slice(sums, 0, 0, taps)));
    gradients[1] = cast(reshape(for_taps, weight.shape()), weight.dtype());
    if (bias.defined()) {
      gradients[2] = cast(reshape(slice(sums, 0, taps, taps + 1), bias.shape()), bias.dtype());
    }
    return gradients;
  });
  return has_silu && !is_fused ? silu(y) : y;
}

}  // namespace

Tensor gated_convolution(const Tensor& projected, const Tensor& weight, const Tensor& bias,
                         const Tensor& example_positions) {
  return convolve(projected, weight, bias, example_positions, true);
}

Tensor causal_convolution(const Tensor& x, const Tensor& weight, const Tensor& bias,
                          const Tensor& example_positions) {
  return convolve(x, weight, bias, example_positions, false);
}

Tensor silu_of_convolution(const Tensor& x, const Tensor& weight, const Tensor& bias,
                           const Tensor& example_positions) {
  return convolve(x, weight, bias, example_positions, false, true);
}

}  // namespace ingot
