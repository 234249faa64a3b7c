#include "ops/matmul/multiply.h"

#include "kernels/constants/matmul_tile.h"
#include "kernels/constants/matmul_vector.h"
#include "kernels/matmul.h"
#include "kernels/matmul_cooperative.h"
#include "kernels/matmul_vector.h"
#include "ops/matmul/cublas.h"
#include "ops/matmul/matrix_units.h"
#include "ops/project/fused_shape.h"
#include "ops/reduce/reduce.h"
#include "ops/shared/rows.h"

namespace ingot {
namespace {

constexpr int64_t portable_edge = slang::matmul_tile::edge;
constexpr int64_t vector_teams_per_group = group_size / slang::matmul_vector::team_size;

// Up to this many rows, streaming b beats a tile that is mostly empty.
constexpr int64_t max_vector_rows = 4;

// What a tile costs besides its depth, as a depth: filling the pipeline, and writing and adding up
// its partial sums. Tensor cores get through more in that time.
constexpr int64_t portable_overhead = 64;
constexpr int64_t cooperative_overhead = 320;
// Tiles that a compute unit works on at once.
constexpr int64_t tiles_per_unit = 2;
// From this depth on, even a unit's second tile repays adding up the shares.
constexpr int64_t long_depth = 4096;
// Of cooperative_tile.slang, on a GPU.
constexpr int64_t slab_depth = 32;

bool is_vector_product(const Multiplication& work) {
  return work.m() <= max_vector_rows && is_deep(work.a) && is_deep(work.b) &&
         is_floating(work.a.dtype);
}

bool suits_cublas(const Device& device, DType dtype) {
  return has_cublas(device) && (dtype != DType::bf16 || device.info().cuda_capability >= 80);
}

int64_t tile_count(const Multiplication& work, int64_t edge) {
  return work.batch_count() * divide_up(work.m(), edge) * divide_up(work.n(), edge);
}

bool is_in_whole_packs(const View& operand) {
  const int64_t batch_stride = operand.shape[0] > 1 ? operand.strides[0] : 0;
  return (operand.offset | batch_stride | operand.strides[is_deep(operand) ? 1 : 2]) % pack_size ==
         0;
}

/// Copies an operand whose lines do not start on whole packs, which costs less than giving up the
/// tensor cores.
View aligned(const View& operand) {
  if (is_in_whole_packs(operand)) return operand;
  const View lines = is_deep(operand) ? operand : operand.transpose(1, 2);
  const View copy = allocate_aligned_rows(lines.device, lines.shape, lines.dtype);
  copy_into(Tensor(copy), Tensor(lines));
  return is_deep(operand) ? copy : copy.transpose(1, 2);
}

kernels::Operand layout_of(const View& operand) {
  return {u32(operand.strides[0]), u32(operand.strides[1]), u32(operand.strides[2])};
}

Launch plan_kernel(const Multiplication& work) {
  const Device& device = work.c.device;
  if (is_vector_product(work)) {
    return plan(device, kernels::matmul_vector, arguments_of(work),
                divide_up(work.c.element_count(), vector_teams_per_group));
  }
  if (has_matrix_units(device, work.a.dtype) && work.k() > 0 && is_in_whole_packs(work.a) &&
      is_in_whole_packs(work.b)) {
    return plan_cooperative(work);
  }
  return plan(device, kernels::matmul, arguments_of(work), tile_count(work, portable_edge));
}

void launch(const Multiplication& whole,
            const std::function<Launch(const Multiplication&)>& plan_part) {
  const Shape extents{whole.batch_count(), whole.m(), whole.n(), whole.k()};
  launch_in_parts(whole.c.device, extents, [&](const Part& part) {
    const Range batch = part[0], m = part[1], n = part[2], k = part[3];
    Launch launch = plan_part({.a = whole.a.slice(0, batch).slice(1, m).slice(2, k),
                               .b = whole.b.slice(0, batch).slice(1, n).slice(2, k),
                               .bias = k.begin == 0 ? whole.bias.slice(0, n) : View{},
                               .c = whole.c.slice(0, batch).slice(1, m).slice(2, n),
                               .accumulates = whole.accumulates || k.begin > 0,
                               .gelu = whole.gelu.slice(0, batch).slice(1, m).slice(2, n),
                               .is_repeated = whole.is_repeated,
                               .a_scale = whole.a_scale,
                               .b_scale = whole.b_scale,
                               .is_long_sum = whole.is_long_sum});
    // By the whole depth, as cutting that would round the sums.
    launch.work = batch.size() * m.size() * n.size() * whole.k();
    return launch;
  });
}

/// Whether the sum of the shares is the result as it stands.
bool takes_plain_sums(const Multiplication& work) {
  return !work.bias.present() && !work.accumulates && work.c.dtype == DType::f32 &&
         work.c.is_contiguous();
}

/// Whether the last share of k may be shorter than the others.
bool takes_uneven_shares(const Multiplication& work) {
  return has_matrix_units(work.c.device, work.a.dtype) && fits_binding(work.a) &&
         fits_binding(work.b);
}

int64_t share_depth(const Multiplication& work, int64_t shares) {
  return work.k() % (shares * pack_size) == 0
             ? work.k() / shares
             : divide_up(work.k(), shares * slab_depth) * slab_depth;
}

/// A weight's gradient has few tiles and a long k, and so has a short prompt. Shares of k, as
/// a batch, fill the device.
int64_t share_count(const Multiplication& work) {
  const DeviceInfo& info = work.c.device.info();
  if (info.is_host || work.batch_count() != 1 || is_vector_product(work)) return 1;
  // More passes over the result pay only where compute units would stand idle.
  const int64_t most_tiles = info.compute_units / (work.k() >= long_depth ? 1 : 2);
  if (!takes_plain_sums(work) &&
      (tile_count(work, portable_edge) > most_tiles || !fits_binding(work.c)))
    return 1;
  const int64_t overhead =
      has_matrix_units(work.c.device, work.a.dtype) ? cooperative_overhead : portable_overhead;
  const auto cost = [&](int64_t shares) {
    const int64_t waves =
        divide_up(shares * tile_count(work, portable_edge), tiles_per_unit * info.compute_units);
    return waves * (work.k() / shares + overhead);
  };
  int64_t best = 1;
  const int64_t most = rows_per_binding(work.c.device, work.c.element_count());
  for (int64_t shares = 2; shares <= most && work.k() / shares > overhead; ++shares) {
    const int64_t shortfall = shares * share_depth(work, shares) - work.k();
    const bool suits =
        shortfall == 0 || (shortfall < work.k() / shares && takes_uneven_shares(work));
    if (suits && cost(shares) < cost(best)) best = shares;
  }
  return best;
}

void multiply_in_shares(const Multiplication& whole, int64_t shares) {
  const int64_t depth = share_depth(whole, shares);
  const int64_t shortfall = shares * depth - whole.k();
  const auto split = [&](const View& operand) {
    View batch = operand.slice(2, {0, depth - shortfall});
    batch.shape[0] = shares;
    batch.strides[0] = depth * batch.strides[2];
    return batch;
  };
  const View partials = View::allocate(whole.c.device, {shares, whole.m(), whole.n()}, DType::f32);
  const Multiplication work{
      .a = split(whole.a), .b = split(whole.b), .c = partials, .last_shortfall = shortfall};
  work.last_shortfall == 0 ? launch(work, plan_kernel)
                           : launch_whole(whole.c.device, plan_kernel(work));
  if (const int64_t count = whole.c.element_count(); takes_plain_sums(whole)) {
    return reduce_chunks(Reduction::sum, partials.reshape({1, shares, count}), shares,
                         whole.c.reshape({1, 1, count}));
  }
  const Matrix matrix{whole.b.select(0, 0), whole.bias};
  const View y = whole.c.select(0, 0);
  finish_sums(shape_of(matrix, y, {.accumulates = whole.accumulates}, shares), partials, {}, matrix,
              y);
}

}  // namespace

kernels::Matmul arguments_of(const Multiplication& work) {
  return {.product = {.batch_count = u32(work.batch_count()),
                      .m = u32(work.m()),
                      .n = u32(work.n()),
                      .k = u32(work.k() + work.last_shortfall),
                      .c_batch_stride = u32(work.c.strides[0]),
                      .c_stride = u32(work.c.strides[1]),
                      .has_bias = work.bias.present(),
                      .accumulates = work.accumulates,
                      .last_shortfall = u32(work.last_shortfall)},
          .a_layout = layout_of(work.a),
          .b_layout = layout_of(work.b),
          .a = work.a,
          .b = work.b,
          .bias = work.bias,
          .c = work.c};
}

Launch plan_cooperative(const Multiplication& work) {
  const Device& device = work.c.device;
  const auto [tile, width, depth] = matrix_shape(device.info(), work.a.dtype);
  return plan(device, kernels::matmul_cooperative, arguments_of(work), tile_count(work, 8 * tile),
              {tile, width, depth, device.info().subgroup_size, is_deep(work.a), is_deep(work.b)});
}

bool can_fuse_gelu(const Tensor& x, const Tensor& weight, const Tensor& bias) {
  // Operands that fit a binding are never split along their depth, which would split the sums.
  const size_t limit = x.device().info().max_binding_bytes / 2;
  return bias.defined() && weight.rank() == 2 && x.rank() > 0 && size_of(x.dtype()) == 2 &&
         is_floating(weight.dtype()) && x.element_count() > max_vector_rows * x.size(-1) &&
         (weight.size(0) | weight.size(1)) % pack_size == 0 &&
         size_of(x.dtype(), x.element_count() + weight.element_count()) < limit &&
         suits_cublas(x.device(), x.dtype());
}

void multiply(Multiplication whole) {
  const Device device = whole.c.device;
  if (whole.c.element_count() == 0) return;
  const bool on_cublas =
      whole.k() > 0 && !is_vector_product(whole) && suits_cublas(device, whole.a.dtype);
  if (whole.bias.present()) {
    whole.bias = as_flat(cast(Tensor(whole.bias), on_cublas ? whole.c.dtype : DType::f32));
  }
  if (!is_vector_product(whole) && has_matrix_units(device, whole.a.dtype)) {
    whole.a = aligned(whole.a);
    whole.b = aligned(whole.b);
  }
  if (on_cublas) return launch(whole, plan_cublas);

  if (const int64_t shares = share_count(whole); shares > 1)
    return multiply_in_shares(whole, shares);
  launch(whole, plan_kernel);
}

}  // namespace ingot
