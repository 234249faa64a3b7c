#include "kernels/multiply_fp4.h"
#include "ops/project/fp4_stages.h"
#include "ops/project/fused_shape.h"
#include "ops/shared/rows.h"

namespace ingot {
namespace {

// So that rows of weights are an even number of bytes.
constexpr int64_t depth_multiple = 64;

void multiply_fp4(const View& x, const Matrix& matrix, const View& y, Finish finish) {
  // A taller tile widens the weights less often, but fewer of its groups fit a multiprocessor.
  const int tile_rows = x.shape[0] > 12 * matrix.group_count() ? 32 : 16;
  const kernels::FusedShape shape = shape_of(matrix, y, finish, 1);
  Launch launch =
      plan_on_gpu(x.device, kernels::multiply_fp4,
                  {shape, finish.clamps, matrix.bounds, x, matrix.weight, matrix.bias, y},
                  tile_count(shape, fp4::weight_rows, tile_rows), {tile_rows});
  launch.shared_bytes = 16 * fp4::stage_count *
                        (fp4::weight_rows * fp4::weight_stride + tile_rows * fp4::input_stride);
  launch_whole(x.device, starting_early(launch));
}

}  // namespace

bool suits_fp4(const View& x, const RowNorm& norm, const Matrix& matrix) {
  const View& weight = matrix.weight;
  // A gate is half of its matrix.
  return x.device.info().cuda_capability > 0 && weight.dtype == DType::mxfp4 &&
         x.dtype == DType::bf16 && matrix.bounds.present() && has_whole_packs(x, norm) &&
         fits_binding(weight) && x.shape[1] % depth_multiple == 0 &&
         matrix.own_rows() % (2 * fp4::half_rows) == 0 && weight.binding().offset_bytes % 16 == 0;
}

FusedProduct fp4_product(const View& x, const RowNorm& norm) {
  return std::bind_front(multiply_fp4, normalised(x, norm));
}

}  // namespace ingot
