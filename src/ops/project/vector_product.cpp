#include "kernels/constants/block_format.h"
#include "kernels/constants/projection.h"
#include "kernels/project.h"
#include "kernels/project_codes.h"
#include "ops/project/fused_product.h"
#include "ops/project/project.h"
#include "ops/quantized/grids.h"
#include "ops/shared/rows.h"

namespace ingot {
namespace {

using slang::block_format::unit_length;
using slang::projection::rows_per_round;

// Groups for each compute unit. Fewer read the input less often; more hide more latency.
constexpr int64_t groups_per_unit = 2;
// The rows that share one reading of quantized weights.
constexpr int shared_inputs = 4;

/// FORMAT in weight_rows.slang.
int format_of(DType dtype) { return dtype == DType::f16 ? 2 : dtype == DType::bf16 ? 1 : 0; }

/// How a launch divides the quads of rows that its weights have.
struct Division {
  RowTeams teams;
  int64_t round_count = 1;
  int inputs = 1;  ///< For each group.
};

Division divide_floats(const Device& device, int64_t quad_count, int64_t depth,
                       int64_t input_count) {
  const RowTeams teams{quad_count, 0,
                       std::clamp<int64_t>(std::bit_ceil(u32(divide_up(depth, unit_length))),
                                           rows_per_round, group_size)};
  const int64_t most_groups = divide_up(groups_per_unit * device.info().compute_units, input_count);
  return {teams, std::max<int64_t>(divide_up(teams.group_count(), most_groups), 1)};
}

/// The fastest that were measured: smaller ones read shorter pieces of each row.
int64_t least_team(const Device& device) { return device.info().cuda_capability > 0 ? 16 : 8; }

/// A larger team has less to do, and makes more groups, each of which writes the digits again. So
/// teams grow only until nine in ten compute units have a group.
Division divide_codes(const Device& device, int64_t quad_count, int64_t depth, int64_t input_count,
                      bool is_chosen) {
  const bool is_fixed = is_invariant(device);
  const int inputs = !is_chosen && (input_count > 2 || is_fixed) ? shared_inputs : 1;
  const int64_t most =
      std::min<int64_t>(group_size / 2 / inputs, std::bit_ceil(u32(depth / unit_length)));
  RowTeams teams{quad_count, 0, std::clamp<int64_t>(most, rows_per_round, least_team(device))};
  while (!is_fixed && teams.team_size < most &&
         10 * teams.group_count() * input_count < 9 * device.info().compute_units) {
    teams.team_size *= 2;
  }
  return {teams, 1, inputs};
}

}  // namespace

bool suits_vectors(const View& x, const RowNorm& norm, const Matrix& matrix) {
  return !x.device.info().is_host && x.dtype == DType::f32 &&
         (x.shape[0] <= max_fused_rows || is_invariant(x.device)) && x.shape[1] > 0 &&
         !matrix.scales.present() && !matrix.bounds.present() &&
         (x.shape[1] | x.offset | norm.weight.offset | matrix.weight.offset) % pack_size == 0;
}

FusedProduct vector_product(const View& x, const RowNorm& norm) {
  return [=](const Matrix& matrix, const View& y, Finish finish) {
    multiply_chosen(x, norm, matrix, {}, y, finish);
  };
}

void multiply_chosen(const View& x, const RowNorm& norm, const Matrix& matrix, const View& choices,
                     const View& y, Finish finish) {
  const Device& device = x.device;
  const DType type = matrix.weight.dtype;
  launch_in_parts(device, {y.shape[1]}, [&](const Part& part) {
    const Range rows =
        finish.is_gated || choices.present() ? Range{0, matrix.row_count()} : part[0];
    const int64_t quad_count =
        divide_up(part[0].size() * (finish.is_gated ? 2 : 1), rows_per_round);
    const auto [teams, round_count, inputs] =
        is_quantized(type)
            ? divide_codes(device, quad_count, x.shape[1], y.shape[0], choices.present())
            : divide_floats(device, quad_count, x.shape[1], y.shape[0]);
    const kernels::Projection shape{
        .input_count = u32(y.shape[0]),
        .depth = u32(x.shape[1]),
        .output_count = u32(part[0].size()),
        .group_count = u32(divide_up(teams.group_count(), round_count)),
        .round_count = u32(round_count),
        .y_stride = u32(y.strides[0]),
        .gated_offset = finish.is_gated ? u32(matrix.row_count() / 2) : 0,
        .choices_per_row = choices.present() ? u32(y.shape[0] / x.shape[0]) : 0,
        .clamps = finish.clamps,
        .has_norm = norm.weight.present(),
        .has_bias = matrix.bias.present(),
        .accumulates = finish.accumulates,
        .epsilon = norm.epsilon,
        .scale = finish.scale};
    const View weight = matrix.weight.slice(0, rows);
    return starting_early(
        plan_on_gpu(device, is_quantized(type) ? kernels::project_codes : kernels::project,
                    {.shape = shape,
                     .teams = teams,
                     .x = x,
                     .norm_weight = norm.weight,
                     .weights = is_quantized(type) ? weight : as_words(weight),
                     .grid = grid_for(weight),
                     .bias = matrix.bias.slice(0, rows),
                     .choices = choices,
                     .y = y.slice(1, part[0])},
                    shape.group_count * divide_up(y.shape[0], inputs),
                    {is_quantized(type) ? inputs : format_of(type)}));
  });
}

}  // namespace ingot
