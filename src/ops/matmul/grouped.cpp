#include "ops/matmul/grouped.h"

#include "ingot/autograd.h"
#include "kernels/constants/matmul_tile.h"
#include "kernels/grouped_cooperative.h"
#include "kernels/grouped_gradient.h"
#include "kernels/grouped_matmul.h"
#include "kernels/grouped_mma.h"
#include "kernels/grouped_tiles.h"
#include "ops/matmul/grouped_tiles.h"
#include "ops/matmul/matrix_units.h"
#include "ops/matmul/multiply.h"
#include "ops/quantized/integer_product.h"
#include "ops/quantized/quantized.h"
#include "ops/shared/backward.h"
#include "ops/shared/checks.h"
#include "ops/shared/rows.h"
#include "ops/shared/several_outputs.h"

namespace ingot {
namespace {

constexpr const char* op = "grouped_linear";

// Quantized matrices are unpacked this much at a time. More of them fill a GPU better; on the CPU,
// fewer keep a model's memory close to the size of its file.
constexpr size_t gpu_chunk_bytes = size_t{256} << 20;
constexpr size_t host_chunk_bytes = size_t{4} << 20;
// With fewer rows in the mean, Hopper's tall tiles are mostly empty.
constexpr int64_t least_tall_rows = 96;

/// Rows, and `[groups, outputs, inputs]` to multiply them by.
struct Factors {
  View x;
  View matrices;
};

/// `y` is the sum of two products, of which the second may be absent, and of the biases.
struct Work {
  Factors first;
  Factors second = {};
  View bias = {};
  View bounds;
  View y;
  bool accumulates = false;
  bool is_backward = false;  ///< The matrices are not transposed.

  Work part(Range groups) const {
    Work own = *this;
    for (View* each : {&own.first.matrices, &own.second.matrices, &own.bias})
      *each = each->slice(0, groups);
    own.bounds = bounds.slice(0, {groups.begin, groups.end + 1});
    return own;
  }
};

bool suits_tall_tiles(const View& x, const View& matrices, int64_t group_count) {
  const Device& device = x.device;
  const size_t largest_bytes =
      size_of(x.dtype, std::max(matrices.element_count(),
                                x.shape[0] * std::max(matrices.shape[1], matrices.shape[2])));
  return device.info().cuda_capability == 90 && size_of(x.dtype) == 2 && !is_invariant(device) &&
         x.shape[0] >= least_tall_rows * group_count &&
         (matrices.shape[1] | matrices.shape[2] | x.offset | matrices.offset) % pack_size == 0 &&
         largest_bytes + binding_alignment <= device.info().max_binding_bytes;
}

void multiply_tall_tiles(const Work& work) {
  using namespace grouped_tiles;
  const Device& device = work.y.device;
  const bool has_second = work.second.x.present();
  const Factors& second = has_second ? work.second : work.first;
  const auto squares = [](const View& it) {
    return kernels::Tiles(it.reshape(row_shape(it.shape)), step_length);
  };
  Launch launch = plan_on_gpu(device, kernels::multiply_grouped_tiles,
                              {.x = {work.first.x, tile_rows},
                               .matrices = squares(work.first.matrices),
                               .second_x = {second.x, tile_rows},
                               .second_matrices = squares(second.matrices),
                               .matrix_count = u32(work.first.matrices.shape[0]),
                               .width = u32(work.y.shape[1]),
                               .depth = u32(work.first.x.shape[1]),
                               .second_depth = has_second ? u32(second.x.shape[1]) : 0,
                               .accumulates = work.accumulates,
                               .bounds = work.bounds,
                               .bias = work.bias,
                               .y = work.y},
                              device.info().compute_units, {!work.is_backward});
  launch.shared_bytes = shared_bytes;
  launch_whole(device, launch);
}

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
    if (device.info().cuda_capability >= 80) {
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

/// For matrices of floats. `group_count` is that of the whole, of which `work` may be a part.
void multiply_rows(Work work, int64_t group_count) {
  const auto suits = [&](const Factors& it) {
    return suits_tall_tiles(it.x, it.matrices, group_count);
  };
  const Factors rest = work.second.x.present() && !(suits(work.first) && suits(work.second))
                           ? std::exchange(work.second, {})
                           : Factors{};
  // A narrow result would leave most of each tall tile empty.
  if (suits(work.first) && (work.y.shape[1] > grouped_tiles::step_length || work.bias.present() ||
                            work.second.x.present())) {
    multiply_tall_tiles(work);
  } else {
    const auto& [x, matrices] = work.first;
    const View oriented = work.is_backward ? matrices.transpose(1, 2) : matrices;
    launch_in_parts(x.device, {matrices.shape[0], x.shape[0]}, [&](const Part& part) {
      return plan_groups({.a = one_batch(x.slice(0, part[1])),
                          .b = oriented.slice(0, part[0]),
                          .c = one_batch(work.y.slice(0, part[1])),
                          .accumulates = work.accumulates},
                         bounds_of(work.bounds, part[0]), {.first_row = u32(part[1].begin)});
    });
  }
  if (rest.x.present())
    multiply_rows({.first = rest,
                   .bounds = work.bounds,
                   .y = work.y,
                   .accumulates = true,
                   .is_backward = work.is_backward},
                  group_count);
}

void apply(const Work& work) {
  const auto& [x, weight] = work.first;
  const Device& device = x.device;
  const int64_t count = weight.shape[0];
  if (!is_quantized(weight.dtype)) return multiply_rows(work, count);
#ifndef __EMSCRIPTEN__  // The browser's build has no CPU kernels.
  if (device.info().is_host && !work.is_backward) {
    if (work.second.x.present()) apply({.first = work.second, .bounds = work.bounds, .y = work.y});
    return queue_integer_product(x, weight, work.y, work.second.x.present(), {}, work.bounds);
  }
#endif

  const size_t chunk_bytes = std::min(device.info().is_host ? host_chunk_bytes : gpu_chunk_bytes,
                                      device.info().max_binding_bytes);
  const int64_t most = std::clamp<int64_t>(
      static_cast<int64_t>(chunk_bytes / size_of(x.dtype, weight.strides[0])), 1, count);
  const int64_t step = divide_up(count, divide_up(count, most));
  const View room = View::allocate(device, {step, weight.shape[1], weight.shape[2]}, x.dtype);
  for (int64_t first = 0; first < count; first += step) {
    Work own = work.part({first, std::min(first + step, count)});
    const View packed = own.first.matrices;
    own.first.matrices = room.slice(0, {0, packed.shape[0]});
    unpack_into(as_rows(Tensor(own.first.matrices)), as_rows(Tensor(packed)));
    multiply_rows(own, count);
  }
}

/// For matrices that `suits_tall_tiles` takes.
void find_gradient_in_tall_tiles(const View& x, const View& dy, const View& bounds,
                                 const View& gradient) {
  using namespace grouped_tiles;
  Launch launch = plan_on_gpu(x.device, kernels::find_grouped_gradients,
                              {.dy = {dy, step_length},
                               .x = {x, step_length},
                               .matrix_count = u32(gradient.shape[0]),
                               .height = u32(gradient.shape[1]),
                               .width = u32(gradient.shape[2]),
                               .bounds = bounds,
                               .gradients = gradient},
                              x.device.info().compute_units);
  launch.shared_bytes = shared_bytes;
  launch_whole(x.device, launch);
}

/// In f32, or in `dtype` where a kernel writes that.
Tensor weight_gradient(const View& x, const View& dy, const View& bounds, DType dtype) {
  const int64_t count = bounds.shape[0] - 1;
  const Shape shape{count, dy.shape[1], x.shape[1]};
  const DType written = dtype == DType::bf16 && x.dtype == dtype ? dtype : DType::f32;
  // An adapter's narrow matrices would leave most of each tall tile empty.
  if (suits_tall_tiles(x, View::outline(x.device, shape, x.dtype), count) &&
      dy.offset % pack_size == 0 && std::min(shape[1], shape[2]) > grouped_tiles::step_length &&
      size_of(written, element_count(shape)) < x.device.info().max_binding_bytes) {
    const View gradient = View::allocate(x.device, shape, written);
    find_gradient_in_tall_tiles(x, dy, bounds, gradient);
    return Tensor(gradient);
  }
  const View gradient = View::allocate(x.device, shape, DType::f32);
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

Factors checked_factors(const Tensor& x, const Tensor& weight) {
  require_floating(op, x);
  require_same_device(op, x, {weight});
  if (x.rank() != 2 || weight.rank() != 3 || x.size(1) != weight.size(2) ||
      x.element_count() == 0 || weight.element_count() == 0) {
    fail("{}: expected [rows, inputs] and [groups, outputs, inputs], not empty, got {} and {}", op,
         to_string(x.shape()), to_string(weight.shape()));
  }
  const bool is_read_as_stored =
      is_quantized(weight.dtype()) || widens_operands(x.device(), x.dtype());
  return {
      as_rows(x),
      contiguous(is_read_as_stored ? weight.detach() : cast(weight.detach(), x.dtype())).view()};
}

/// Appends the gradients of the two operands of a product.
using AddGradients = std::function<void(const View& dy, Gradients& gradients)>;

AddGradients gradients_of(const Tensor& x, const Tensor& weight, Factors factors,
                          const View& bounds) {
  if (!needs_gradient(weight)) factors.x = {};
  return [factors, bounds, input = place_on_tape(x), dtype = weight.dtype()](const View& dy,
                                                                             Gradients& gradients) {
    const auto& [saved, matrices] = factors;
    View dx = take_gradient_rows(input);
    if (input.requires_grad()) {
      const bool accumulates = dx.present();
      if (!accumulates) dx = View::allocate(dy.device, {dy.shape[0], matrices.shape[2]}, dy.dtype);
      apply({.first = {dy, matrices},
             .bounds = bounds,
             .y = dx,
             .accumulates = accumulates,
             .is_backward = true});
    }
    gradients.push_back(dx.present() ? Tensor(dx) : Tensor());
    gradients.push_back(saved.present() ? cast(weight_gradient(saved, dy, bounds, dtype), dtype)
                                        : Tensor());
  };
}

}  // namespace

bool has_tall_groups(const Tensor& x, const Tensor& weight) {
  return x.is_contiguous() && weight.dtype() != DType::fp8 &&
         suits_tall_tiles(x.view(), weight.view(), weight.size(0));
}

std::array<Tensor, 2> grouped_pair(const Tensor& x, const std::array<Tensor, 2>& weights,
                                   const Tensor& bounds) {
  const Factors first = checked_factors(x, weights[0]);
  const Factors second = checked_factors(x, weights[1]);
  const View& limits = bounds.view();
  std::vector<Tensor> results;
  for (const Factors& it : {first, second})
    results.push_back(grouped_linear(x.detach(), Tensor(it.matrices), bounds));
  record_all(results, {x, weights[0], weights[1]}, [=](const std::vector<Tensor>& upstream) {
    const View dx = View::allocate(limits.device, first.x.shape, first.x.dtype);
    const std::array dy{as_rows(upstream[0]), as_rows(upstream[1])};
    apply({.first = {dy[0], first.matrices},
           .second = {dy[1], second.matrices},
           .bounds = limits,
           .y = dx,
           .is_backward = true});
    Gradients gradients{Tensor(dx)};
    for (size_t i = 0; i < 2; ++i) {
      const DType dtype = weights[i].dtype();
      gradients.push_back(cast(weight_gradient(first.x, dy[i], limits, dtype), dtype));
    }
    return gradients;
  });
  return {results[0], results[1]};
}

Tensor grouped_linear(const Tensor& x, const Tensor& weight, const Tensor& bounds,
                      const GroupedAddends& addends) {
  Work work{.first = checked_factors(x, weight)};
  work.bounds = require_array(op, "the bounds", bounds, x, DType::i32, {weight.size(0) + 1});
  work.y = View::allocate(x.device(), {x.size(0), weight.size(1)}, x.dtype());
  std::vector inputs{x, weight};
  std::vector steps{gradients_of(x, weight, work.first, work.bounds)};
  if (addends.x.defined()) {
    work.second = checked_factors(addends.x, addends.weight);
    if (addends.x.dtype() != x.dtype() || addends.x.size(0) != x.size(0) ||
        addends.weight.size(0) != weight.size(0) || addends.weight.size(1) != weight.size(1)) {
      fail("{}: a product with {} cannot be added to one with {}", op,
           to_string(addends.weight.shape()), to_string(weight.shape()));
    }
    inputs.insert(inputs.end(), {addends.x, addends.weight});
    steps.push_back(gradients_of(addends.x, addends.weight, work.second, work.bounds));
  }
  if (addends.bias.defined()) {
    if (!has_tall_groups(x, weight)) fail("{}: only tall groups take a bias", op);
    work.bias = require_array(op, "the bias", cast(addends.bias, DType::f32), x, DType::f32,
                              {weight.size(0), weight.size(1)});
  }
  apply(work);

  Tensor y(work.y);
  record(y, inputs, [steps](const Tensor& dy) {
    const View upstream = as_rows(dy);
    Gradients gradients;
    for (const AddGradients& step : steps) step(upstream, gradients);
    return gradients;
  });
  return y;
}

}  // namespace ingot
