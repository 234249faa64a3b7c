#include "kernels/multiply_tiles.h"
#include "ops/project/fused_shape.h"
#include "ops/project/tiles.h"
#include "ops/shared/knob.h"
#include "ops/shared/rows.h"

namespace ingot {
namespace {

using tiles::half_rows;
using tiles::step_bytes;

// Beyond this, cuBLASLt's larger tiles make up for the launches that it does not fuse.
#define max_rows knob("TILE_MAX_ROWS", is_invariant(x.device) ? 256 : 32)
constexpr int64_t max_splits = 8;
// A shorter split is over before its stages are full.
constexpr int64_t least_split_steps = 4;
// Two groups fit a multiprocessor, so the next kernel can start to fetch beside this one.
constexpr int64_t half_of_shared_bytes = 113 << 10;

int input_rows(const Matrix& matrix, int64_t row_count) {
  // A stack's groups are seldom more than twice the mean, and a fuller one takes a second tile.
  const int64_t wanted =
      matrix.group_count() > 0 ? 2 * row_count / matrix.group_count() : row_count;
  const int64_t most =
      matrix.group_count() > 0 ? knob("TILE_GROUP_ROWS", 128) : knob("TILE_ROWS", 256);
  return static_cast<int>(std::clamp<int64_t>(std::bit_ceil(u32(wanted)), 16, most));
}

}  // namespace

void multiply_tiles(const ScaledRows& rows, const Matrix& matrix, const View& y, Finish finish) {
  const Device& device = y.device;
  const int tile_rows = input_rows(matrix, y.shape[0]);
  kernels::FusedShape shape = shape_of(matrix, y, finish, 1);
  const int64_t count = tile_count(shape, 2 * half_rows, tile_rows);
  const bool is_crowded = tile_rows > 128 && !is_invariant(device);
  const auto step_count = static_cast<int64_t>(size_of(rows.bytes.dtype, shape.depth) / step_bytes);
  const int64_t room =
      device.info().compute_units * (is_crowded ? 100 : knob("TILE_FILL", 150)) / 100;
  while (shape.group_count == 0 && shape.split_count < max_splits &&
         2 * shape.split_count * count <= room &&
         2 * shape.split_count * least_split_steps <= step_count) {
    shape.split_count *= 2;
  }

  const int64_t stage_bytes = (2 * half_rows + tile_rows) * step_bytes;
  const bool is_alone = tile_rows > 128;
  const int64_t stage_count = std::min<int64_t>(
      ((is_alone ? 2 : 1) * half_of_shared_bytes - tiles::header_bytes) / stage_bytes,
      knob("TILE_STAGES", tiles::max_stages));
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
  launch.shared_bytes =
      tiles::header_bytes + u32(std::max<int64_t>(stage_count * stage_bytes,
                                                  tile_rows * tiles::sum_stride * sizeof(float)));
  launch_whole(device, starting_early(launch));
}

bool suits_tiles(const View& x, const RowNorm& norm, const Matrix& matrix) {
  const View& weight = matrix.weight;
  const int64_t group_count = matrix.group_count();
  // A gate is half of its matrix, and a thread writes four outputs.
  return x.device.info().cuda_capability == 90 && weight.dtype == x.dtype &&
         has_whole_packs(x, norm) && fits_binding(weight) &&
         (group_count > 0 || x.shape[0] <= max_rows) &&
         (matrix.row_count() / std::max<int64_t>(group_count, 1) | weight.offset |
          matrix.bias.offset) %
                 pack_size ==
             0;
}

FusedProduct tile_product(const View& x, const RowNorm& norm) {
  return [rows = normalised(x, norm)](const Matrix& matrix, const View& y, Finish finish) {
    multiply_tiles({rows, {}}, matrix, y, finish);
  };
}

}  // namespace ingot
