#include "ops/scan/host_matrix.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/scan/host_matrix_cpu.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "ops/shared/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ingot::HWY_NAMESPACE {

void weigh_head_rows(HeadMatrix matrix, const float* weights, float* sums) {
  for_each_vector(matrix.width,
                  [&](size_t i, size_t lanes) HWY_ATTR { store(splat(0), sums + i, lanes); });
  for (size_t row = 0; row < matrix.row_count; ++row) {
    const float* values = matrix.values + row * matrix.width;
    const Vector weight = splat(weights[row]);
    for_each_vector(matrix.width, [&](size_t i, size_t lanes) HWY_ATTR {
      store(hn::MulAdd(weight, load(values + i, lanes), load(sums + i, lanes)), sums + i, lanes);
    });
  }
}

void blend_head(HeadMatrix matrix, float kept, float factor, const float* down,
                const float* across) {
  for (size_t row = 0; row < matrix.row_count; ++row) {
    float* values = matrix.values + row * matrix.width;
    const Vector weight = splat(factor * down[row]);
    for_each_vector(matrix.width, [&](size_t i, size_t lanes) HWY_ATTR {
      const Vector old = hn::Mul(splat(kept), load(values + i, lanes));
      store(hn::MulAdd(weight, load(across + i, lanes), old), values + i, lanes);
    });
  }
}

}  // namespace ingot::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ingot {

HWY_EXPORT(weigh_head_rows);
HWY_EXPORT(blend_head);

void HeadMatrix::weigh_rows(const float* weights, float* sums) const {
  HWY_DYNAMIC_DISPATCH(weigh_head_rows)(*this, weights, sums);
}

void HeadMatrix::blend(float kept, float factor, const float* down, const float* across) const {
  HWY_DYNAMIC_DISPATCH(blend_head)(*this, kept, factor, down, across);
}

}  // namespace ingot
#endif
