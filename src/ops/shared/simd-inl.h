// Vocabulary for files that Highway compiles once per instruction set, hence the toggling guard.
#if defined(INGOT_SIMD_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef INGOT_SIMD_INL
#undef INGOT_SIMD_INL
#else
#define INGOT_SIMD_INL
#endif

#include <hwy/contrib/math/math-inl.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace ingot::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

using Floats = hn::ScalableTag<float>;
using Vector = hn::Vec<Floats>;
constexpr Floats floats;

HWY_INLINE Vector splat(float value) { return hn::Set(floats, value); }

HWY_INLINE Vector load(const float* source, size_t lanes) {
  return lanes == hn::Lanes(floats) ? hn::LoadU(floats, source) : hn::LoadN(floats, source, lanes);
}

HWY_INLINE void store(Vector value, float* destination, size_t lanes) {
  if (lanes == hn::Lanes(floats)) return hn::StoreU(value, floats, destination);
  hn::StoreN(value, floats, destination, lanes);
}

/// Calls `step(index, lanes)` for each whole vector, and then for what remains.
template <typename Step>
HWY_INLINE void for_each_vector(size_t count, const Step& step) {
  const size_t lanes = hn::Lanes(floats);
  size_t i = 0;
  for (; i + lanes <= count; i += lanes) step(i, lanes);
  if (i < count) step(i, count - i);
}

/// 0 where the result would be subnormal, which is slow; finite for large arguments; NaN for NaN.
HWY_INLINE Vector exponential(Vector x) {
  const Vector bounded = hn::Exp(floats, hn::Clamp(x, splat(-87), splat(87)));
  return hn::IfThenElse(hn::IsNaN(x), x, hn::IfThenZeroElse(hn::Lt(x, splat(-87)), bounded));
}

}  // namespace ingot::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
