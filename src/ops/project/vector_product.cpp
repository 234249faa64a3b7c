#include "kernels/constants/project.h"
#include "kernels/constants/quantized.h"
#include "kernels/project.h"
#include "ops/project/fused_product.h"
#include "ops/project/project.h"
#include "ops/shared/knob.h"
#include "ops/shared/rows.h"

namespace ingot {
namespace {

using slang::project::rows_per_round;
using slang::quantized::unit_length;

/// FORMAT in weight_rows.slang.
int format_of(DType dtype) {
  return is_quantized(dtype) ? 3 : dtype == DType::f16 ? 2 : dtype == DType::bf16 ? 1 : 0;
}

// Groups for each compute unit. Fewer read the input less often; more hide more latency.
constexpr int64_t groups_per_unit = 2;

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
  const int64_t team_size = std::clamp<int64_t>(
      std::bit_ceil(u32(divide_up(x.shape[1], unit_length))), rows_per_round, group_size);
  const int64_t most_groups =
      divide_up(knob("VECTOR_FILL", groups_per_unit) * device.info().compute_units, y.shape[0]);
  launch_in_parts(device, {y.shape[1]}, [&](const Part& part) {
    const Range rows =
        finish.is_gated || choices.present() ? Range{0, matrix.row_count()} : part[0];
    const RowTeams teams{divide_up(part[0].size() * (finish.is_gated ? 2 : 1), rows_per_round), 0,
                         team_size};
    const int64_t round_count = std::max<int64_t>(divide_up(teams.group_count(), most_groups), 1);
    const kernels::Projection shape{
        .input_count = u32(y.shape[0]),
        .depth = u32(x.shape[1]),
        .output_count = u32(part[0].size()),
        .group_count = u32(divide_up(teams.group_count(), round_count)),
        .round_count = u32(round_count),
        .y_stride = u32(y.strides[0]),
        .gated_offset = finish.is_gated ? u32(matrix.row_count() / 2) : 0,
        .choices_per_row = choices.present() ? u32(y.shape[0] / x.shape[0]) : 0,
        .has_norm = norm.weight.present(),
        .has_bias = matrix.bias.present(),
        .accumulates = finish.accumulates,
        .epsilon = norm.epsilon,
        .scale = finish.scale};
    const View weight = matrix.weight.slice(0, rows);
    return starting_early(plan_on_gpu(device, kernels::project,
                                      {.shape = shape,
                                       .teams = teams,
                                       .x = x,
                                       .norm_weight = norm.weight,
                                       .weights = is_quantized(type) ? weight : as_words(weight),
                                       .bias = matrix.bias.slice(0, rows),
                                       .choices = choices,
                                       .y = y.slice(1, part[0])},
                                      shape.group_count * y.shape[0], {format_of(type)}));
  });
}

}  // namespace ingot
