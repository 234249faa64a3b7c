// General convolution and pooling. Both lay each window's taps side by side, and a line is a
// picture that is one pixel high.

#include <cmath>

#include "core/view.h"
#include "ingot/autograd.h"
#include "ingot/convolution.h"
#include "ingot/math.h"
#include "ops/shared/checks.h"

namespace ingot {
namespace {

struct Windows {
  Shape taps;  ///< Along each axis.
  int64_t stride = 1;
  int64_t dilation = 1;

  int64_t span(size_t axis) const { return (taps[axis] - 1) * dilation + 1; }

  /// What one tap reads of a padded input, in each window.
  Tensor under(View x, int64_t tap) const {
    for (size_t axis = taps.size(); axis-- > 0; tap /= taps[axis]) {
      x.offset += tap % taps[axis] * dilation * x.strides[axis + 2];
      x.shape[axis + 2] = (x.shape[axis + 2] - span(axis)) / stride + 1;
      x.strides[axis + 2] *= stride;
    }
    return Tensor(x);
  }
};

/// `[batch, channels, taps, windows along each axis]`
Tensor taps_of(const char* op, const Tensor& x, const Windows& windows, int64_t padding,
               float filling) {
  if (std::ranges::min(windows.taps) < 1 || windows.stride < 1 || windows.dilation < 1 ||
      padding < 0)
    fail("{}: sizes, strides and dilations must be at least 1, and padding at least 0", op);
  Tensor padded = x;
  for (int axis = 0; axis < x.rank() - 2; ++axis) {
    padded = pad(padded, axis + 2, padding, padding, filling);
    if (padded.size(axis + 2) < windows.span(axis))
      fail("{}: a window of {} is larger than {}", op, windows.span(axis),
           to_string(padded.shape()));
  }
  std::vector<Tensor> parts(element_count(windows.taps));
  for (int64_t tap = 0; Tensor& part : parts) part = windows.under(padded.view(), tap++);
  Tensor all = stack(parts, 2);
  record(all, {padded}, [windows, shape = padded.shape()](const Tensor& dy) {
    const Tensor sums = zeros(dy.device(), shape);
    for (int64_t tap = 0; tap < dy.size(2); ++tap) {
      const Tensor own = windows.under(sums.view(), tap);
      copy_into(own, own + Tensor(dy.view().select(2, tap)));
    }
    return Gradients{cast(sums, dy.dtype())};
  });
  return all;
}

void require_signal(const char* op, const Tensor& x) {
  require_floating(op, x);
  if (x.rank() != 3 && x.rank() != 4)
    fail("{}: expected a batch, channels and one or two axes, got {}", op, to_string(x.shape()));
}

Tensor pooled_taps(const char* op, const Tensor& x, int64_t size, const PoolingOptions& options,
                   float filling) {
  require_signal(op, x);
  if (options.padding > size / 2)
    fail("{}: a padding of {} is over half of {}", op, options.padding, size);
  return taps_of(op, x, {Shape(x.rank() - 2, size), options.stride != 0 ? options.stride : size},
                 options.padding, filling);
}

}  // namespace

Tensor convolve(const Tensor& x, const Tensor& weight, const Tensor& bias,
                const ConvolutionOptions& options) {
  constexpr const char* op = "convolve";
  require_signal(op, x);
  require_floating(op, weight);
  require_same_device(op, x, {weight});
  const int64_t groups = options.groups;
  if (weight.rank() != x.rank() || groups < 1 || weight.size(1) * groups != x.size(1) ||
      weight.size(0) % groups != 0) {
    fail("{}: a weight of {} in {} groups does not fit {}", op, to_string(weight.shape()), groups,
         to_string(x.shape()));
  }
  require_vector(op, "bias", bias, x, weight.size(0));
  const Shape sizes(weight.shape().begin() + 2, weight.shape().end());
  const Tensor taps = taps_of(op, x, {sizes, options.stride, options.dilation}, options.padding, 0);
  const int64_t depth = weight.size(1) * taps.size(2);
  Shape shape(taps.shape().begin() + 3, taps.shape().end());
  Tensor y = matmul(reshape(cast(weight, x.dtype()), {groups, weight.size(0) / groups, depth}),
                    reshape(taps, {x.size(0), groups, depth, element_count(shape)}));
  if (bias.defined()) y = y + reshape(cast(bias, x.dtype()), {groups, -1, 1});
  shape.insert(shape.begin(), {x.size(0), weight.size(0)});
  return reshape(y, shape);
}

Tensor max_pool(const Tensor& x, int64_t size, const PoolingOptions& options) {
  return unstack(topk(pooled_taps("max_pool", x, size, options, -INFINITY), 1, 2).values, 2)
      .front();
}

Tensor average_pool(const Tensor& x, int64_t size, const PoolingOptions& options) {
  return mean(pooled_taps("average_pool", x, size, options, 0), 2);
}

}  // namespace ingot
