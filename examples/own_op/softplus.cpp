#include "softplus.h"

#include "ingot/autograd.h"
#include "kernels/softplus.h"
#include "ops/shared/checks.h"
#include "ops/shared/rows.h"

using namespace ingot;

namespace {

/// `arguments_for` gets a range of the elements, as a large tensor takes several launches.
template <typename Arguments, typename MakeArguments>
void launch_over(const View& x, const kernels::KernelSet<Arguments>& kernel,
                 const MakeArguments& arguments_for) {
  launch_in_parts(x.device, {divide_up(x.element_count(), pack_size)}, [&](const Part& packs) {
    const Range range = elements_of(packs[0], pack_size, x.element_count());
    return plan(x.device, kernel, arguments_for(range), groups_for_packs(1, range.size()));
  });
}

Tensor softplus_backward(const View& x, const Tensor& upstream) {
  const View dy = as_flat(upstream);
  const View dx = View::allocate(x.device, x.shape, x.dtype);
  launch_over(x, kernels::softplus_backward, [&](Range range) {
    return kernels::SoftplusBackward{u32(range.size()), x.slice(0, range), dy.slice(0, range),
                                     dx.slice(0, range)};
  });
  return Tensor(dx.reshape(upstream.shape()));
}

}  // namespace

Tensor softplus(const Tensor& x) {
  require_floating("softplus", x);
  const View input = as_flat(x);
  const View output = View::allocate(x.device(), input.shape, x.dtype());
  launch_over(input, kernels::softplus, [&](Range range) {
    return kernels::Softplus{u32(range.size()), input.slice(0, range), output.slice(0, range)};
  });
  Tensor y(output.reshape(x.shape()));
  record(y, {x}, [=](const Tensor& dy) { return Gradients{softplus_backward(input, dy)}; });
  return y;
}
