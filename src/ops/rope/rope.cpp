#include "ingot/rope.h"

#include "ingot/autograd.h"
#include "kernels/constants/rope.h"
#include "kernels/rope.h"
#include "ops/shared/checks.h"
#include "ops/shared/rows.h"

namespace ingot {
namespace {

using slang::rope::heads_per_thread;

/// `positions` is `[batch, time]`.
Tensor rotate(const Tensor& input, const View& positions, const View& frequencies, float amplitude,
              float direction) {
  const Shape& shape = input.shape();
  const View x = as_flat(input).reshape(shape);
  const View y = View::allocate(x.device, shape, x.dtype);
  launch_in_parts(x.device, {shape[0], shape[1]}, [&](const Part& part) {
    const auto cut = [&](const View& view) { return view.slice(0, part[0]).slice(1, part[1]); };
    const int64_t runs = part[0].size() * part[1].size() * divide_up(shape[2], heads_per_thread);
    return plan(x.device, kernels::rotate_heads,
                {.shape = {.batch_count = u32(part[0].size()),
                           .time = u32(part[1].size()),
                           .head_count = u32(shape[2]),
                           .pair_count = u32(shape[3] / 2),
                           .batch_stride = u32(y.strides[0]),
                           .position_batch_stride = u32(positions.strides[0]),
                           .amplitude = amplitude,
                           .direction = direction},
                 .x = cut(x),
                 .positions = cut(positions),
                 .frequencies = frequencies,
                 .y = cut(y)},
                groups_for_packs(runs, shape[3] / 2));
  });
  return Tensor(y);
}

}  // namespace

Tensor rope(const Tensor& x, const Tensor& positions, const Tensor& frequencies, float amplitude) {
  require_floating("rope", x);
  require_ids("rope", positions);
  require_same_device("rope", x, {positions});
  if (x.rank() != 4 || x.size(3) % 2 != 0) {
    fail("rope: expected [batch, time, heads, an even head size], got {}", to_string(x.shape()));
  }
  const Shape tokens{x.size(0), x.size(1)};
  if (positions.shape() != tokens && positions.shape() != Shape{x.size(1)}) {
    fail("rope: the positions must be [{}] or {}, got {}", x.size(1), to_string(tokens),
         to_string(positions.shape()));
  }
  const View rates =
      require_array("rope", "the frequencies", frequencies, x, DType::f32, {x.size(3) / 2});
  const View places = contiguous(positions).view().broadcast(tokens);

  Tensor y = rotate(x, places, rates, amplitude, 1);
  record(y, {x},
         [=](const Tensor& dy) { return Gradients{rotate(dy, places, rates, amplitude, -1)}; });
  return y;
}

}  // namespace ingot
