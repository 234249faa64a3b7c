#include "kernels/multiply_tiles.h"
#include "ops/project/fused_shape.h"
#include "ops/project/tiles.h"
#include "ops/shared/rows.h"

namespace ingot {
namespace {

using tiles::half_rows;
using tiles::step_bytes;
constexpr int64_t weight_rows = int64_t{2} * half_rows;

// Beyond this, cuBLASLt's larger tiles make up for the launches that it does not fuse.
constexpr int64_t max_rows = 32;
constexpr int64_t max_splits = 8;
// A shorter split is over before its stages are full.
constexpr int64_t least_split_steps = 4;
// Two groups fit a multiprocessor, so the next kernel can start to fetch beside this one.
constexpr int64_t half_of_shared_bytes = 113 << 10;

int input_rows(const Matrix& matrix, int64_t row_count) {
  // A stack's groups are seldom more than twice the mean, and a fuller one takes a second tile.
  const int64_t wanted =
      matrix.group_count() > 0 ? 2 * row_count / matrix.group_count() : row_count;
  return static_cast<int>(std::clamp<int64_t>(std::bit_ceil(u32(wanted)), 16, 128));
}

/// Up to a group and a half for each multiprocessor. More leave the next kernel no room to start.
uint32_t split_count(const Matrix& matrix, int64_t tiles_across) {
  const View& weight = matrix.weight;
  const auto step_count = static_cast<int64_t>(size_of(weight.dtype, weight.shape[1]) / step_bytes);
  const int64_t room = 3 * int64_t{weight.device.info().compute_units} / 2 / tiles_across;
  return std::bit_floor(
      u32(std::clamp<int64_t>(std::min(room, step_count / least_split_steps), 1, max_splits)));
}

}  // namespace

void multiply_tiles(const ScaledRows& rows, const Matrix& matrix, const View& y, Finish finish) {
  const Device& device = y.device;
  const int tile_rows = input_rows(matrix, y.shape[0]);
  kernels::FusedShape shape = shape_of(matrix, y, finish, 1);
  const int64_t count = tile_count(shape, weight_rows, tile_rows);
  if (shape.group_count == 0)
    shape.split_count = split_count(matrix, count / divide_up(y.shape[0], tile_rows));
  const int64_t stage_bytes = (weight_rows + tile_rows) * step_bytes;
  const int64_t stage_count = (half_of_shared_bytes - tiles::header_bytes) / stage_bytes;
  Launch launch = plan_on_gpu(device, kernels::multiply_tiles,
                              {.weights = {matrix.weight, half_rows},
                               .x = {rows.bytes, tile_rows},
                               .shape = shape,
                               .stage_count = u32(stage_count),
                               .bounds = matrix.bounds,
                               .row_scales = rows.scales,
                               .weight_scales = matrix.scales,
                               .bias = matrix.bias,
                               .y = y},
                              count * shape.split_count, {tile_rows});
  launch.cluster_size = shape.split_count;
  launch.shared_bytes = u32(tiles::header_bytes + stage_count * stage_bytes);
  launch_whole(device, starting_early(launch));
}

bool suits_tiles(const View& x, const RowNorm& norm, const Matrix& matrix) {
  const View& weight = matrix.weight;
  // A gate is half of its matrix, and a thread writes four outputs.
  const bool is_aligned = (matrix.own_rows() | weight.offset | matrix.bias.offset) % pack_size == 0;
  return x.device.info().cuda_capability == 90 && weight.dtype == x.dtype && is_aligned &&
         has_whole_packs(x, norm) && fits_binding(weight) && has_few_rows(x, matrix, max_rows);
}

FusedProduct tile_product(const View& x, const RowNorm& norm) {
  return [rows = normalised(x, norm)](const Matrix& matrix, const View& y, Finish finish) {
    multiply_tiles({rows, {}}, matrix, y, finish);
  };
}

}  // namespace ingot
