#include "ops/scan/host_matrix.h"

#include <algorithm>

#include "device/cpu/thread_pool.h"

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

/// Neighbouring columns of a matrix. No column depends on another.
struct Strip {
  float* values;
  size_t stride;
  size_t row_count;
};

template <size_t Vectors, typename Visit>
HWY_INLINE void for_each_part(const Visit& visit) {
  HWY_UNROLL(4)
  for (size_t part = 0; part < Vectors; ++part) visit(part, part * hn::Lanes(floats));
}

/// One pass over the strip updates it for a token, and gives both that token's output and what the
/// next will find predicted. Each vector has `lanes` columns.
template <size_t Vectors>
HWY_INLINE void read_in_strip(Strip strip, size_t lanes, std::span<const HeadToken> tokens,
                              float* rows, size_t row_stride) {
  Vector predicted[Vectors];
  for_each_part<Vectors>([&](size_t part, size_t) HWY_ATTR { predicted[part] = splat(0); });
  for (size_t row = 0; row < strip.row_count; ++row) {
    const Vector key = splat(tokens[0].key[row]);
    for_each_part<Vectors>([&](size_t part, size_t at) HWY_ATTR {
      predicted[part] =
          hn::MulAdd(key, load(strip.values + row * strip.stride + at, lanes), predicted[part]);
    });
  }
  for (size_t index = 0; index < tokens.size(); ++index, rows += row_stride) {
    const HeadToken token = tokens[index];
    const float* next_key = tokens[std::min(index + 1, tokens.size() - 1)].key;
    Vector updates[Vectors];
    Vector outputs[Vectors];
    for_each_part<Vectors>([&](size_t part, size_t at) HWY_ATTR {
      const Vector missed = hn::NegMulAdd(splat(token.decay * token.correction), predicted[part],
                                          load(rows + at, lanes));
      updates[part] = hn::Mul(splat(token.strength), missed);
      outputs[part] = predicted[part] = splat(0);
    });
    for (size_t row = 0; row < strip.row_count; ++row) {
      float* values = strip.values + row * strip.stride;
      const Vector key = splat(token.key[row]);
      const Vector query = splat(token.query[row]);
      const Vector next = splat(next_key[row]);
      for_each_part<Vectors>([&](size_t part, size_t at) HWY_ATTR {
        const Vector value =
            hn::MulAdd(key, updates[part], hn::Mul(splat(token.decay), load(values + at, lanes)));
        store(value, values + at, lanes);
        outputs[part] = hn::MulAdd(query, value, outputs[part]);
        predicted[part] = hn::MulAdd(next, value, predicted[part]);
      });
    }
    for_each_part<Vectors>([&](size_t part, size_t at)
                               HWY_ATTR { store(outputs[part], rows + at, lanes); });
  }
}

void read_in_head(HeadMatrix matrix, std::span<const HeadToken> tokens, float* rows,
                  Scratch& scratch) {
  constexpr size_t vectors = 4;
  constexpr size_t lanes = hn::MaxLanes(floats);
  constexpr size_t width = vectors * lanes;
  const Scratch::Scope scope(scratch);
  const Strip packed{scratch.floats(matrix.row_count * width), width, matrix.row_count};
  const auto copy = [](Strip from, Strip to) HWY_ATTR {
    for (size_t row = 0; row < from.row_count; ++row)
      hwy::CopyBytes<width * sizeof(float)>(from.values + row * from.stride,
                                            to.values + row * to.stride);
  };
  // Only a strip without gaps stays in the first-level cache from one token to the next.
  const bool packs = tokens.size() > 2;
  size_t first = 0;
  for (; first + width <= matrix.width; first += width) {
    const Strip own{matrix.values + first, matrix.width, matrix.row_count};
    if (packs) copy(own, packed);
    read_in_strip<vectors>(packs ? packed : own, lanes, tokens, rows + first, matrix.width);
    if (packs) copy(packed, own);
  }
  for (; first < matrix.width; first += lanes) {
    read_in_strip<1>({matrix.values + first, matrix.width, matrix.row_count},
                     std::min(lanes, matrix.width - first), tokens, rows + first, matrix.width);
  }
}

}  // namespace ingot::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ingot {

HWY_EXPORT(weigh_head_rows);
HWY_EXPORT(blend_head);
HWY_EXPORT(read_in_head);

void HeadMatrix::weigh_rows(const float* weights, float* sums) const {
  HWY_DYNAMIC_DISPATCH(weigh_head_rows)(*this, weights, sums);
}

void HeadMatrix::blend(float kept, float factor, const float* down, const float* across) const {
  HWY_DYNAMIC_DISPATCH(blend_head)(*this, kept, factor, down, across);
}

void HeadMatrix::read(std::span<const HeadToken> tokens, float* rows, Scratch& scratch) const {
  HWY_DYNAMIC_DISPATCH(read_in_head)(*this, tokens, rows, scratch);
}

}  // namespace ingot
#endif
