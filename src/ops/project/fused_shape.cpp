#include "ops/project/fused_shape.h"

#include "kernels/stage_rows.h"
#include "ops/project/project.h"
#include "ops/shared/rows.h"

namespace ingot {
namespace {

void stage(const View& x, const RowNorm& norm, const View& y, const View& scales) {
  launch_in_parts(x.device, {x.shape[0]}, [&](const Part& part) {
    const Range rows = part[0];
    return starting_early(
        plan_on_gpu(x.device, kernels::stage_rows,
                    {u32(rows.size()), u32(x.shape[1]), norm.weight.present(), norm.epsilon,
                     x.slice(0, rows), norm.weight, y.slice(0, rows), scales.slice(0, rows)},
                    rows.size()));
  });
}

}  // namespace

kernels::FusedShape shape_of(const Matrix& matrix, const View& y, Finish finish,
                             int64_t split_count) {
  return {.row_count = u32(y.shape[0]),
          .depth = u32(matrix.weight.shape[1]),
          .output_count = u32(y.shape[1]),
          .y_stride = u32(y.strides[0]),
          .gated_offset = finish.is_gated ? u32(matrix.row_count() / 2) : 0,
          .group_count = u32(matrix.group_count()),
          .split_count = u32(split_count),
          .has_bias = matrix.bias.present(),
          .accumulates = finish.accumulates,
          .scale = finish.scale};
}

int64_t tile_count(const kernels::FusedShape& shape, int64_t weight_rows, int64_t input_rows) {
  const int64_t down = shape.group_count > 0 ? shape.row_count / input_rows + shape.group_count
                                             : divide_up(shape.row_count, input_rows);
  return down * divide_up(shape.output_count, weight_rows / (shape.gated_offset != 0 ? 2 : 1));
}

bool has_whole_packs(const View& x, const RowNorm& norm) {
  return size_of(x.dtype) == 2 && x.is_contiguous() && fits_binding(x) &&
         (x.shape[1] | x.offset | norm.weight.offset) % pack_size == 0;
}

bool has_few_rows(const View& x, const Matrix& matrix, int64_t usual) {
  return matrix.bounds.present() ||
         x.shape[0] <= (is_invariant(x.device) ? invariant_rows(x.device) : usual);
}

View normalised(const View& x, const RowNorm& norm) {
  if (!norm.weight.present()) return x;
  if (x.device.info().cuda_capability < 80)
    return rms_norm(Tensor(x), Tensor(norm.weight), norm.epsilon).view();
  const View y = View::allocate(x.device, x.shape, x.dtype);
  stage(x, norm, y, {});
  return y;
}

void narrow_to_fp8(const View& x, const RowNorm& norm, const ScaledRows& result) {
  stage(x, norm, result.bytes, result.scales);
}

void finish_sums(const kernels::FusedShape& shape, const View& partials, const View& row_scales,
                 const Matrix& matrix, const View& y) {
  launch_whole(y.device, starting_early(plan_on_gpu(y.device, kernels::finish_product,
                                                    {shape, row_scales.present(), partials,
                                                     row_scales, matrix.scales, matrix.bias, y},
                                                    groups_for_packs(y.shape[0], y.shape[1]))));
}

}  // namespace ingot
