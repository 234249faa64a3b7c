#include "ops/project/fp8.h"

#include "core/error.h"
#include "ingot/autograd.h"
#include "ops/matmul/cublas.h"
#include "ops/matmul/multiply.h"
#include "ops/project/fused_shape.h"
#include "ops/shared/rows.h"

namespace ingot {
namespace {

// Both the copy engine and cuBLASLt want rows that are a multiple of this.
constexpr int64_t row_multiple = 16;
// Beyond this, cuBLASLt's larger tiles make up for the launch that applies the scales.
constexpr int64_t max_tile_rows = 64;

ScaledRows narrowed(const View& x, const RowNorm& norm) {
  const ScaledRows rows{View::allocate(x.device, x.shape, DType::fp8),
                        View::allocate(x.device, {x.shape[0]}, DType::f32)};
  narrow_to_fp8(x, norm, rows);
  return rows;
}

/// It takes no scale for each row, and bf16 has the range to wait for them.
void multiply_with_cublas(const ScaledRows& rows, const Matrix& matrix, const View& y,
                          Finish finish) {
  if (is_invariant(y.device)) fail("fp8 weights are deterministic only on compute capability 9.0");
  const View sums = View::allocate(y.device, {y.shape[0], matrix.row_count()}, DType::bf16);
  multiply({.a = one_batch(rows.bytes),
            .b = one_batch(matrix.weight),
            .c = one_batch(sums),
            .is_repeated = is_full_pass(y.shape[0])});
  finish_sums(shape_of(matrix, y, finish, 1), sums, rows.scales, matrix, y);
}

}  // namespace

bool takes_fp8(const Device& device, const Shape& shape) {
  const DeviceInfo& info = device.info();
  // A gate and what it gates go to one launch.
  return info.supports(DType::fp8) &&
         (shape[shape.size() - 2] | shape.back()) % row_multiple == 0 &&
         2 * size_of(DType::fp8, element_count(shape)) < info.max_binding_bytes &&
         (info.cuda_capability == 90 || (shape.size() == 2 && has_cublas(device)));
}

LinearWeights to_fp8(const Tensor& weight) {
  const ScaledRows rows = narrowed(as_rows(weight), {});
  return {.weight = Tensor(rows.bytes.reshape(weight.shape())), .scales = Tensor(rows.scales)};
}

Tensor fp8_linear(const Tensor& x, const LinearWeights& layer, const LowRank& change) {
  if (needs_gradient(x) || (change.defined() && needs_gradient(change.b)))
    fail("a model with fp8 weights has no gradient. Load it without --quantize to train it.");
  if (x.rank() == 0 || x.size(-1) != layer.weight.size(1) || x.device() != layer.weight.device()) {
    fail("linear: {} on {} cannot go through {} on {}", to_string(x.shape()), x.device().name(),
         to_string(layer.weight.shape()), layer.weight.device().name());
  }
  return project(
      x, {&layer, 1},
      {.sum = change.defined() ? linear(linear(x, change.a) * change.scale, change.b) : Tensor()});
}

bool suits_fp8(const View& /*x*/, const RowNorm& /*norm*/, const Matrix& matrix) {
  return matrix.scales.present();
}

FusedProduct fp8_product(const View& x, const RowNorm& norm) {
  if (!has_whole_packs(x, norm)) {
    fail("fp8 weights take aligned rows of bf16 or f16, not {} of {}", to_string(x.shape),
         to_string(x.dtype));
  }
  return [rows = narrowed(x, norm)](const Matrix& matrix, const View& y, Finish finish) {
    const bool in_tiles =
        y.device.info().cuda_capability == 90 && has_few_rows(y, matrix, max_tile_rows);
    (in_tiles ? multiply_tiles : multiply_with_cublas)(rows, matrix, y, finish);
  };
}

}  // namespace ingot
