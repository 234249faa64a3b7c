#include "kernels/swiglu.h"

#include "ingot/autograd.h"
#include "ingot/gated.h"
#include "ops/shared/checks.h"
#include "ops/shared/rows.h"

namespace ingot {
namespace {

/// The product of the flat operands, or with `dy` their two gradients.
std::vector<Tensor> run(const View& gate, const View& up, const View& dy, const Shape& shape) {
  const Device& device = gate.device;
  const View result = View::allocate(device, gate.shape, gate.dtype);
  const View up_gradient = dy.present() ? View::allocate(device, gate.shape, gate.dtype) : View{};
  launch_in_parts(device, gate.shape, [&](const Part& part) {
    return plan(device, kernels::gate_by_silu,
                {.count = u32(part[0].size()),
                 .has_dy = dy.present(),
                 .gate = gate.slice(0, part[0]),
                 .up = up.slice(0, part[0]),
                 .dy = dy.slice(0, part[0]),
                 .result = result.slice(0, part[0]),
                 .up_gradient = up_gradient.slice(0, part[0])},
                groups_for_packs(1, part[0].size()));
  });
  return {Tensor(result.reshape(shape)),
          dy.present() ? Tensor(up_gradient.reshape(shape)) : Tensor()};
}

}  // namespace

Tensor swiglu(const Tensor& gate, const Tensor& up) {
  require_floating("swiglu", gate);
  require_same_device("swiglu", gate, {up});
  if (gate.shape() != up.shape() || gate.dtype() != up.dtype()) {
    fail("swiglu: the operands differ: {} {} and {} {}", to_string(gate.dtype()),
         to_string(gate.shape()), to_string(up.dtype()), to_string(up.shape()));
  }
  const View gates = as_flat(gate);
  const View ups = as_flat(up);
  Tensor y = run(gates, ups, {}, gate.shape()).front();
  record(y, {gate, up}, [=](const Tensor& dy) { return run(gates, ups, as_flat(dy), dy.shape()); });
  return y;
}

}  // namespace ingot
