#include "ops/swiglu/swiglu.h"

#include "ingot/autograd.h"
#include "ingot/gated.h"
#include "kernels/swiglu.h"
#include "ops/shared/checks.h"
#include "ops/shared/rows.h"

namespace ingot {
namespace {

/// The product of two matrices with one stride, or with `dy` their two gradients.
std::vector<Tensor> run(const View& gate, const View& up, const View& dy, const Shape& shape,
                        bool clamps) {
  const Device& device = gate.device;
  const View result = View::allocate(device, gate.shape, gate.dtype);
  const View up_gradient = dy.present() ? View::allocate(device, gate.shape, gate.dtype) : View{};
  launch_in_parts(device, {gate.shape[0]}, [&](const Part& part) {
    return plan(device, kernels::gate_by_silu,
                {.row_count = u32(part[0].size()),
                 .width = u32(gate.shape[1]),
                 .stride = u32(gate.strides[0]),
                 .has_dy = dy.present(),
                 .clamps = clamps,
                 .gate = gate.slice(0, part[0]),
                 .up = up.slice(0, part[0]),
                 .dy = dy.slice(0, part[0]),
                 .result = result.slice(0, part[0]),
                 .up_gradient = up_gradient.slice(0, part[0])},
                groups_for_packs(part[0].size(), gate.shape[1]));
  });
  return {Tensor(result.reshape(shape)),
          dy.present() ? Tensor(up_gradient.reshape(shape)) : Tensor()};
}

Tensor gated(const Tensor& gate, const Tensor& up, bool clamps) {
  require_floating("swiglu", gate);
  require_same_device("swiglu", gate, {up});
  if (gate.shape() != up.shape() || gate.dtype() != up.dtype()) {
    fail("swiglu: the operands differ: {} {} and {} {}", to_string(gate.dtype()),
         to_string(gate.shape()), to_string(up.dtype()), to_string(up.shape()));
  }
  require_rank_at_least("swiglu", gate, 1);
  // The halves of one projection are read where they are.
  const bool are_alike = gate.view().strides == up.view().strides && try_rows(gate.view());
  const View gates = are_alike ? *try_rows(gate.view()) : as_rows(gate);
  const View ups = are_alike ? *try_rows(up.view()) : as_rows(up);
  Tensor y = run(gates, ups, {}, gate.shape(), clamps).front();
  record(y, {gate, up},
         [=](const Tensor& dy) { return run(gates, ups, as_rows(dy), dy.shape(), clamps); });
  return y;
}

}  // namespace

Tensor swiglu(const Tensor& gate, const Tensor& up) { return gated(gate, up, false); }

Tensor clamped_swiglu(const Tensor& gate, const Tensor& up) { return gated(gate, up, true); }

}  // namespace ingot
