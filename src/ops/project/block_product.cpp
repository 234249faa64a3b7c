#include <ranges>

#include "kernels/constants/block_format.h"
#include "kernels/multiply_blocks.h"
#include "ops/matmul/matrix_units.h"
#include "ops/project/fused_shape.h"
#include "ops/project/project.h"
#include "ops/quantized/grids.h"
#include "ops/shared/rows.h"

namespace ingot {
namespace {

// For more rows of one matrix, it is faster to unpack its weights into memory.
constexpr int64_t max_rows = 128;
constexpr int64_t stretch_depth = 4 * slang::block_format::unit_length;
constexpr int64_t weight_tiles = 8;
constexpr int64_t max_splits = 16;
// What a group costs besides its depth, in stretches: starting, and its sums going out and in
// again.
constexpr int64_t group_overhead = 2;
// As many as its registers leave room for.
constexpr int64_t groups_per_unit = 3;

int matrix_edge(const View& x) {
  return x.device.info().cuda_capability >= 80 ? 16 : cooperative_tile(x.device, x.dtype);
}

int64_t split_count(const Device& device, kernels::FusedShape shape, int edge, int64_t tiles,
                    int64_t sum_count) {
  if (is_invariant(device)) {
    if (shape.group_count > 0) return 1;
    sum_count = sum_count / shape.row_count * invariant_rows(device);
    shape.row_count = 1;
    tiles = tile_count(shape, weight_tiles * edge, edge);
  }
  const int64_t stretch_count = divide_up(shape.depth, stretch_depth);
  const auto cost = [&](int64_t splits) {
    const int64_t waves = divide_up(splits * tiles, groups_per_unit * device.info().compute_units);
    return waves * (divide_up(stretch_count, splits) + group_overhead);
  };
  const int64_t most = std::min({max_splits, stretch_count, rows_per_binding(device, sum_count)});
  return std::ranges::min(std::views::iota(int64_t{1}, most + 1), {}, cost);
}

void multiply_blocks(const View& x, const Matrix& matrix, const View& y, Finish finish) {
  const Device& device = x.device;
  const DeviceInfo& info = device.info();
  const int edge = matrix_edge(x);
  const bool is_coded = is_quantized(matrix.weight.dtype);
  // A tall tile unpacks the weights half as often. Only cooperative matrices have one.
  const bool is_tall = x.shape[0] > 64 * std::max<int64_t>(matrix.group_count(), 1) && is_coded &&
                       info.cuda_capability == 0 && edge == 16 && has_48_kib(device);
  const int tiles = is_tall ? 8 : 4;
  kernels::FusedShape shape = shape_of(matrix, y, finish, 1);
  const int64_t count = tile_count(shape, weight_tiles * edge, int64_t{tiles} * edge);
  const int64_t sum_count = y.element_count() * (finish.is_gated ? 2 : 1);
  shape.split_count = u32(split_count(device, shape, edge, count, sum_count));

  const View partials = shape.split_count > 1
                            ? View::allocate(device, {shape.split_count, sum_count}, DType::f32)
                            : View{};
  launch_whole(device,
               starting_early(plan_on_gpu(device, kernels::multiply_blocks,
                                          {shape, matrix.bounds, x, matrix.weight,
                                           grid_for(matrix.weight), matrix.bias, partials, y},
                                          count * shape.split_count,
                                          {edge, info.subgroup_size, tiles, is_coded})));
  if (partials.present()) finish_sums(shape, partials, {}, matrix, y);
}

}  // namespace

bool suits_blocks(const View& x, const RowNorm& norm, const Matrix& matrix) {
  const DeviceInfo& info = x.device.info();
  // Its result may be a part of one that is several times as wide.
  const int64_t rows =
      is_invariant(x.device) ? std::max(x.shape[0], invariant_rows(x.device)) : x.shape[0];
  const bool has_room = 8 * size_of(x.dtype, rows * matrix.own_rows()) <= info.max_binding_bytes;
  // For 16-bit weights, other products are faster unless they may not be used.
  const bool is_plain =
      is_invariant(x.device) && matrix.weight.dtype == x.dtype &&
      (x.shape[1] % slang::block_format::unit_length | matrix.weight.offset % pack_size) == 0;
  return (is_quantized(matrix.weight.dtype) || is_plain) && has_whole_packs(x, norm) &&
         fits_binding(matrix.weight) && has_room && matrix_edge(x) != 0 &&
         has_few_rows(x, matrix, max_rows);
}

FusedProduct block_product(const View& x, const RowNorm& norm) {
  return std::bind_front(multiply_blocks, normalised(x, norm));
}

}  // namespace ingot
