#include "ops/matmul/grouped.h"

#include "ingot/autograd.h"
#include "kernels/constants/matmul_tile.h"
#include "kernels/grouped_cooperative.h"
#include "kernels/grouped_matmul.h"
#include "kernels/grouped_mma.h"
#include "ops/matmul/matrix_units.h"
#include "ops/matmul/multiply.h"
#include "ops/quantized/integer_product.h"
#include "ops/quantized/quantized.h"
#include "ops/shared/checks.h"
#include "ops/shared/rows.h"

namespace ingot {
namespace {

constexpr const char* op = "grouped_linear";

// Quantized matrices are unpacked this much at a time. More of them fill a GPU better; on the CPU,
// fewer keep a model's memory close to the size of its file.
constexpr size_t gpu_chunk_bytes = size_t{256} << 20;
constexpr size_t host_chunk_bytes = size_t{4} << 20;

/// `work` has a batch for each group, in the operand or the result that is their matrices.
Launch plan_groups(const Multiplication& work, const View& bounds, kernels::Groups groups) {
  const Device& device = bounds.device;
  const kernels::Matmul plain = arguments_of(work);
  kernels::GroupedMatmul arguments{
      plain.product, plain.a_layout, plain.b_layout, groups, bounds, work.a, work.b, {}, work.c};
  const int64_t count = bounds.shape[0] - 1;
  arguments.product.batch_count = u32(count);
  const auto tile_count = [&](int64_t edge) {
    return divide_up(work.n(), edge) *
           (groups.divide_depth ? count * divide_up(work.m(), edge) : work.m() / edge + count);
  };

  const int64_t width = groups.divide_depth ? work.m() : work.k();
  if (size_of(work.a.dtype) == 2 &&
      (width | work.n() | work.a.offset | work.b.offset) % pack_size == 0) {
    if (device.info().cuda_capability > 0) {
      return plan_on_gpu(device, kernels::grouped_matmul_mma, arguments,
                         tile_count(slang::matmul_tile::edge), {is_deep(work.a), is_deep(work.b)});
    }
    if (const int tile = cooperative_tile(device, work.a.dtype)) {
      return plan_on_gpu(device, kernels::grouped_matmul_cooperative, arguments,
                         tile_count(8 * tile),
                         {tile, device.info().subgroup_size, is_deep(work.a), is_deep(work.b)});
    }
  }
  return plan(device, kernels::grouped_matmul, arguments, tile_count(slang::matmul_tile::edge));
}

View bounds_of(const View& bounds, Range groups) {
  return bounds.slice(0, {groups.begin, groups.end + 1});
}

/// Writes each group's rows of `y`: its rows of `x` times the transpose of its matrix.
void multiply_rows(const View& x, const View& matrices, const View& bounds, const View& y) {
  launch_in_parts(x.device, {matrices.shape[0], x.shape[0]}, [&](const Part& part) {
    return plan_groups({.a = one_batch(x.slice(0, part[1])),
                        .b = matrices.slice(0, part[0]),
                        .c = one_batch(y.slice(0, part[1]))},
                       bounds_of(bounds, part[0]), {.first_row = u32(part[1].begin)});
  });
}

/// `x` times each group's matrix, which is transposed unless the product goes backward.
Tensor apply(const View& x, const View& weight, const View& bounds, bool is_backward) {
  const Device& device = x.device;
  const View y = View::allocate(device, {x.shape[0], weight.shape[is_backward ? 2 : 1]}, x.dtype);
  const auto oriented = [&](const View& it) { return is_backward ? it.transpose(1, 2) : it; };
  if (!is_quantized(weight.dtype)) {
    multiply_rows(x, oriented(weight), bounds, y);
    return Tensor(y);
  }
#ifndef __EMSCRIPTEN__  // The browser's build has no CPU kernels.
  if (device.info().is_host && !is_backward) {
    queue_integer_product(x, weight, y, false, {}, bounds);
    return Tensor(y);
  }
#endif

  const size_t chunk_bytes = std::min(device.info().is_host ? host_chunk_bytes : gpu_chunk_bytes,
                                      device.info().max_binding_bytes);
  const int64_t count = weight.shape[0];
  const int64_t step = std::clamp<int64_t>(
      static_cast<int64_t>(chunk_bytes / size_of(x.dtype, weight.strides[0])), 1, count);
  const View room = View::allocate(device, {step, weight.shape[1], weight.shape[2]}, x.dtype);
  for (int64_t first = 0; first < count; first += step) {
    const Range groups{first, std::min(first + step, count)};
    const View unpacked = room.slice(0, {0, groups.size()});
    unpack_into(as_rows(Tensor(unpacked)), as_rows(Tensor(weight.slice(0, groups))));
    multiply_rows(x, oriented(unpacked), bounds_of(bounds, groups), y);
  }
  return Tensor(y);
}

/// In f32.
Tensor weight_gradient(const View& x, const View& dy, const View& bounds) {
  const int64_t count = bounds.shape[0] - 1;
  const View gradient = View::allocate(x.device, {count, dy.shape[1], x.shape[1]}, DType::f32);
  launch_in_parts(x.device, {count, x.shape[0]}, [&](const Part& part) {
    return plan_groups({.a = one_batch(dy.slice(0, part[1]).transpose(0, 1)),
                        .b = one_batch(x.slice(0, part[1]).transpose(0, 1)),
                        .c = gradient.slice(0, part[0]),
                        .accumulates = part[1].begin > 0},
                       bounds_of(bounds, part[0]),
                       {.first_row = u32(part[1].begin), .divide_depth = true});
  });
  return Tensor(gradient);
}

}  // namespace

Tensor grouped_linear(const Tensor& x, const Tensor& weight, const Tensor& bounds) {
  require_floating(op, x);
  require_same_device(op, x, {weight});
  if (x.rank() != 2 || weight.rank() != 3 || x.size(1) != weight.size(2) ||
      x.element_count() == 0 || weight.element_count() == 0) {
    fail("{}: expected [rows, inputs] and [groups, outputs, inputs], not empty, got {} and {}", op,
         to_string(x.shape()), to_string(weight.shape()));
  }
  const View limits = require_array(op, "the bounds", bounds, x, DType::i32, {weight.size(0) + 1});
  const bool is_read_as_stored =
      is_quantized(weight.dtype()) || widens_operands(x.device(), x.dtype());
  const View matrices =
      contiguous(is_read_as_stored ? weight.detach() : cast(weight.detach(), x.dtype())).view();
  const View rows = as_rows(x);

  Tensor y = apply(rows, matrices, limits, false);
  record(y, {x, weight},
         [matrices, limits, for_x = needs_gradient(x), dtype = weight.dtype(),
          saved = needs_gradient(weight) ? rows : View{}](const Tensor& dy) {
           const View upstream = as_rows(dy);
           return Gradients{
               for_x ? apply(upstream, matrices, limits, true) : Tensor(),
               saved.present() ? cast(weight_gradient(saved, upstream, limits), dtype) : Tensor()};
         });
  return y;
}

}  // namespace ingot
