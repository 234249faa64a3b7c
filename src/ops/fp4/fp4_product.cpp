#include "kernels/multiply_fp4_strips.h"
#include "kernels/multiply_fp4_tiles.h"
#include "ops/fp4/stages.h"
#include "ops/project/fused_shape.h"
#include "ops/shared/rows.h"

namespace ingot {
namespace {

// So that rows of weights are an even number of bytes.
constexpr int64_t depth_multiple = 2 * int64_t{fp4::block_length};
// With more rows for each matrix, too many matrices would be read twice.
constexpr int64_t most_mean_rows_for_strips = 6;

bool can_widen(const Matrix& matrix, int64_t own_rows) {
  const View& weight = matrix.weight;
  // A gate is half of its matrix.
  return weight.device.info().cuda_capability >= 80 && weight.dtype == DType::mxfp4 &&
         fits_binding(weight) && weight.shape[1] % depth_multiple == 0 &&
         own_rows % (2 * int64_t{fp4::strip_rows}) == 0 && weight.binding().offset_bytes % 16 == 0;
}

/// With half of the warps idle, the other products are faster.
bool fills_strips(const View& x) {
  constexpr int64_t most_depth = int64_t{fp4::strips::warp_count} * fp4::step_length;
  return x.device.info().cuda_capability == 90 && 2 * x.shape[1] > most_depth &&
         x.shape[1] <= most_depth && !is_invariant(x.device);
}

/// `tile_count` counts the tiles of rows, of which about `busy_count` exist.
void multiply_strips(kernels::MultiplyFp4Strips arguments, const Device& device, int64_t tile_count,
                     int64_t busy_count) {
  const kernels::FusedShape& shape = arguments.shape;
  const int64_t pair_count =
      divide_up(shape.output_count, int64_t{fp4::strip_rows} * (shape.gated_offset != 0 ? 1 : 2));
  const int64_t pairs_per_group =
      std::min(divide_up(busy_count * pair_count, 2 * device.info().compute_units),
               int64_t{fp4::strips::max_strips} / 2);
  arguments.strip_count = u32(2 * pairs_per_group);
  Launch launch = plan_on_gpu(device, kernels::multiply_fp4_strips, arguments,
                              tile_count * divide_up(pair_count, pairs_per_group));
  launch.shared_bytes = fp4::strips::stage_count * fp4::strips::stage_bytes;
  launch_whole(device, starting_early(launch));
}

void multiply_groups(const View& x, const Matrix& matrix, const View& y, Finish finish) {
  using namespace fp4::tiles;
  const kernels::FusedShape shape = shape_of(matrix, y, finish, 1);
  const int64_t row_count = x.shape[0];
  const int64_t matrix_count = matrix.group_count();
  if (fills_strips(x) && row_count <= most_mean_rows_for_strips * matrix_count) {
    return multiply_strips({.shape = shape,
                            .clamps = finish.clamps,
                            .epsilon = -1,
                            .picks = matrix.bounds,
                            .x = x,
                            .weights = matrix.weight,
                            .bias = matrix.bias,
                            .y = y},
                           x.device, row_count / fp4::strips::input_rows + matrix_count,
                           std::min(row_count, matrix_count));
  }
  // A taller tile widens the weights less often, but fewer of its groups fit a multiprocessor.
  const int tile_rows = row_count > 12 * matrix_count ? 32 : 16;
  Launch launch =
      plan_on_gpu(x.device, kernels::multiply_fp4_tiles,
                  {shape, finish.clamps, matrix.bounds, x, matrix.weight, matrix.bias, y},
                  tile_count(shape, weight_rows, tile_rows), {tile_rows});
  launch.shared_bytes = 16 * stage_count * (weight_rows * weight_stride + tile_rows * input_stride);
  launch_whole(x.device, starting_early(launch));
}

}  // namespace

bool suits_fp4(const View& x, const RowNorm& norm, const Matrix& matrix) {
  return x.dtype == DType::bf16 && matrix.bounds.present() && has_whole_packs(x, norm) &&
         can_widen(matrix, matrix.own_rows());
}

FusedProduct fp4_product(const View& x, const RowNorm& norm) {
  return std::bind_front(multiply_groups, normalised(x, norm));
}

bool suits_chosen_fp4(const View& x, const Matrix& matrix, const View& y) {
  return can_widen(matrix, y.shape[1]) && fills_strips(x);
}

void multiply_chosen_fp4(const View& x, const RowNorm& norm, const Matrix& matrix,
                         const View& choices, const View& y, Finish finish) {
  multiply_strips({.shape = shape_of(matrix, y, finish, 1),
                   .clamps = finish.clamps,
                   .choices_per_row = u32(y.shape[0] / x.shape[0]),
                   .epsilon = norm.weight.present() ? norm.epsilon : -1,
                   .picks = choices,
                   .x = x,
                   .norm_weight = norm.weight,
                   .weights = matrix.weight,
                   .bias = matrix.bias,
                   .y = y},
                  x.device, y.shape[0], y.shape[0]);
}

}  // namespace ingot
