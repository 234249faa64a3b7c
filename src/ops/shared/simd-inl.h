// Vocabulary for files that Highway compiles once per instruction set, hence the toggling guard.
#if defined(INGOT_SIMD_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef INGOT_SIMD_INL
#undef INGOT_SIMD_INL
#else
#define INGOT_SIMD_INL
#endif

#include <hwy/cache_control.h>
#include <hwy/highway.h>

#include <algorithm>
#include <bit>
#include <limits>
#include <numbers>

#include "ops/shared/simd.h"

// For a loop's body, which must be inlined for whole vectors to lose the code for a part of one.
#undef INGOT_STEP
#define INGOT_STEP HWY_ATTR __attribute__((always_inline))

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

template <typename Stored>
HWY_INLINE Vector load_as(simd::Row row, size_t index, size_t lanes) {
  const hn::Rebind<Stored, Floats> stored;
  const auto* first = reinterpret_cast<const Stored*>(row.data) + index;
  return hn::PromoteTo(floats, lanes == hn::Lanes(stored) ? hn::LoadU(stored, first)
                                                          : hn::LoadN(stored, first, lanes));
}

template <typename Narrow>
HWY_INLINE void store_narrow(Narrow value, simd::Row row, size_t index, size_t lanes) {
  const hn::DFromV<Narrow> stored;
  auto* first = reinterpret_cast<hn::TFromV<Narrow>*>(row.data) + index;
  if (lanes == hn::Lanes(stored)) return hn::StoreU(value, stored, first);
  hn::StoreN(value, stored, first, lanes);
}

/// To the nearest, and the even one of two, in fewer instructions than Highway's own.
HWY_INLINE auto to_bf16(Vector value) {
  const hn::RebindToUnsigned<Floats> words;
  const auto bits = hn::BitCast(words, value);
  const auto half = hn::IfThenElse(hn::TestBit(bits, hn::Set(words, 1 << 16)),
                                   hn::Set(words, 0x8000), hn::Set(words, 0x7fff));
  const auto rounded =
      hn::IfThenElse(hn::RebindMask(words, hn::IsNaN(value)), hn::Set(words, 0x7fc0),
                     hn::ShiftRight<16>(hn::Add(bits, half)));
  return hn::TruncateTo(hn::Rebind<uint16_t, Floats>(), rounded);
}

/// Elsewhere Highway widens f16 in software, and takes its largest exponent for a finite one.
constexpr bool has_f16_conversions = HWY_ARCH_ARM_A64 || (HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2);

HWY_INLINE Vector load_f16(simd::Row row, size_t index, size_t lanes) {
  const Vector value = load_as<hwy::float16_t>(row, index, lanes);
  if (has_f16_conversions) return value;
  const Vector exponent = splat(std::numeric_limits<float>::infinity());
  return hn::Or(value, hn::IfThenElseZero(hn::Ge(hn::Abs(value), splat(0x1p16F)), exponent));
}

HWY_INLINE auto to_f16(Vector value) {
  return hn::BitCast(hn::Rebind<uint16_t, Floats>(),
                     hn::DemoteTo(hn::Rebind<hwy::float16_t, Floats>(), value));
}

template <typename Rows>
HWY_INLINE Rows typed(Rows rows, DType type) {
  rows.dtype = type;
  return rows;
}

/// Inlines a copy of `body` for each type, in which the rows, all of that type, take no branch on
/// it.
template <typename Body, typename Rows, typename... Others>
HWY_INLINE auto for_type(const Body& body, Rows first, Others... others) {
  const auto as = [&](DType type)
                      INGOT_STEP { return body(typed(first, type), typed(others, type)...); };
  if (first.dtype == DType::bf16) return as(DType::bf16);
  return first.dtype == DType::f16 ? as(DType::f16) : as(DType::f32);
}

/// The same for a flag.
template <typename Body>
HWY_INLINE void for_flag(bool flag, const Body& body) {
  flag ? body(true) : body(false);
}

HWY_INLINE Vector load(simd::Row row, size_t index, size_t lanes) {
  if (row.dtype == DType::bf16) return load_as<hwy::bfloat16_t>(row, index, lanes);
  if (row.dtype == DType::f16) return load_f16(row, index, lanes);
  return load(reinterpret_cast<const float*>(row.data) + index, lanes);
}

HWY_INLINE void store(Vector value, simd::Row row, size_t index, size_t lanes) {
  if (row.dtype == DType::bf16) return store_narrow(to_bf16(value), row, index, lanes);
  if (row.dtype == DType::f16) return store_narrow(to_f16(value), row, index, lanes);
  store(value, reinterpret_cast<float*>(row.data) + index, lanes);
}

/// A whole vector, aligned to its size, that goes to memory without passing through the cache.
HWY_INLINE void stream(Vector value, simd::Row row, size_t index) {
  const auto put = [&](auto stored) INGOT_STEP {
    constexpr hn::DFromV<decltype(stored)> tag;
    auto* first = reinterpret_cast<hn::TFromV<decltype(stored)>*>(row.data) + index;
    // Highway would stream a whole register, of which SSE2's 16-bit values fill half.
    tag.MaxBytes() < 16 ? hn::StoreU(stored, tag, first) : hn::Stream(stored, tag, first);
  };
  if (row.dtype == DType::f32) return put(value);
  put(row.dtype == DType::bf16 ? to_bf16(value) : to_f16(value));
}

/// A row's first pass waits for memory and its later ones for arithmetic, so those fetch what is
/// likely to come next, `ahead` elements on.
HWY_INLINE void fetch_next(simd::Row row, size_t ahead, size_t index) {
  const uintptr_t offset_bytes = (ahead + index) * size_of(row.dtype);
  hwy::Prefetch(std::bit_cast<const std::byte*>(std::bit_cast<uintptr_t>(row.data) + offset_bytes));
}

/// Calls `step(index, lanes)` for each whole vector, and then for what remains.
template <typename Step>
HWY_INLINE void for_each_vector(size_t count, const Step& step) {
  const size_t lanes = hn::Lanes(floats);
  size_t i = 0;
  for (; i + lanes <= count; i += lanes) step(i, lanes);
  if (i < count) step(i, count - i);
}

/// The sum of `term(index, lanes)` over `count` values. Blocks are added in f64, so that a long
/// row's rounding errors do not pile up.
template <typename Term>
HWY_INLINE float sum_over(size_t count, const Term& term) {
  constexpr size_t block_length = 1024;
  const size_t step = hn::Lanes(floats);
  double total = 0;
  for (size_t first = 0; first < count; first += block_length) {
    // Two chains, as each multiply-add waits several cycles for the one before.
    Vector even = splat(0);
    Vector odd = splat(0);
    const size_t end = std::min(first + block_length, count);
    size_t done = first;
    for (; done + 2 * step <= end; done += 2 * step) {
      even = hn::Add(even, term(done, step));
      odd = hn::Add(odd, term(done + step, step));
    }
    for (; done < end; done += step) {
      const size_t lanes = std::min(step, end - done);
      even = hn::Add(even, hn::IfThenElseZero(hn::FirstN(floats, lanes), term(done, lanes)));
    }
    total += hn::ReduceSum(floats, hn::Add(even, odd));
  }
  return static_cast<float>(total);
}

/// 0 where the result would be subnormal, which is slow; finite for large arguments; NaN for NaN.
HWY_INLINE Vector exponential(Vector x) {
  const auto is_tiny = hn::Lt(x, splat(-87));
  x = hn::IfThenZeroElse(is_tiny, hn::IfThenElse(hn::Gt(x, splat(87)), splat(87), x));
  // Adding this leaves the nearest power of two in the low bits, biased as an exponent is.
  const Vector rounder = splat(0x1.8p23F + 127);
  const Vector biased = hn::MulAdd(x, splat(std::numbers::log2e_v<float>), rounder);
  const Vector power = hn::Sub(biased, rounder);
  // ln 2 in two parts, of which the first has few enough bits for an exact product.
  const Vector rest =
      hn::NegMulAdd(power, splat(0x1.7f7d1cp-20F), hn::NegMulAdd(power, splat(0x1.62e4p-1F), x));
  // Fitted to a relative error of 5e-9.
  Vector series = splat(0.00137511501F);
  for (const float term : {0.00836898759F, 0.0416695438F, 0.166665182F, 0.499999881F, 1.0F, 1.0F})
    series = hn::MulAdd(series, rest, splat(term));
  const Vector scale =
      hn::BitCast(floats, hn::ShiftLeft<23>(hn::BitCast(hn::RebindToUnsigned<Floats>(), biased)));
  return hn::IfThenZeroElse(is_tiny, hn::Mul(series, scale));
}

HWY_INLINE float largest_of(simd::Row x, size_t count) {
  Vector largest = splat(std::numeric_limits<float>::lowest());
  for_each_vector(count, [&](size_t i, size_t lanes) INGOT_STEP {
    const Vector larger = hn::Max(largest, load(x, i, lanes));
    largest = lanes == hn::Lanes(floats)
                  ? larger
                  : hn::IfThenElse(hn::FirstN(floats, lanes), larger, largest);
  });
  return hn::ReduceMax(floats, largest);
}

HWY_INLINE float sum_exponentials(simd::Row x, float shift, float* y, size_t count, size_t ahead) {
  return sum_over(count, [&](size_t i, size_t lanes) INGOT_STEP {
    fetch_next(x, ahead, i);
    const Vector value = exponential(hn::Sub(load(x, i, lanes), splat(shift)));
    if (y != nullptr) store(value, y + i, lanes);
    return value;
  });
}

}  // namespace ingot::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
