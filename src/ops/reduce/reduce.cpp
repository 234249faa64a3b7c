#include "ops/reduce/reduce.h"

#include "ingot/autograd.h"
#include "kernels/reduce.h"
#include "ops/arithmetic/arithmetic.h"
#include "ops/shared/checks.h"
#include "ops/shared/rows.h"

namespace ingot {
namespace {

// Shorter chunks make more groups to fill the device, and more levels to launch.
constexpr int64_t row_chunk_length = 16384;
constexpr int64_t column_chunk_length = 256;

/// Reduces the dimensions in `range` to a size of 1, in f32.
Tensor reduce(Reduction reduction, const Tensor& x, Range range, float scale = 1) {
  Shape shape = x.shape();
  const auto count = [&](int64_t begin, int64_t end) {
    return element_count({shape.begin() + begin, shape.begin() + end});
  };
  const int64_t outer = count(0, range.begin);
  const int64_t inner = count(range.end, x.rank());
  const int64_t chunk_length = std::clamp<int64_t>(
      rows_per_binding(x.device(), inner), 2, inner == 1 ? row_chunk_length : column_chunk_length);

  View level = as_flat(x).reshape({outer, count(range.begin, range.end), inner});
  do {
    const int64_t chunk_count = std::max<int64_t>(divide_up(level.shape[1], chunk_length), 1);
    const View next = View::allocate(x.device(), {outer, chunk_count, inner}, DType::f32);
    reduce_chunks(reduction, level, chunk_length, next, chunk_count == 1 ? scale : 1);
    level = next;
  } while (level.shape[1] > 1);
  std::fill(shape.begin() + range.begin, shape.begin() + range.end, 1);
  return Tensor(level.reshape(shape));
}

Tensor without(const Tensor& kept, Range range) {
  Shape shape = kept.shape();
  shape.erase(shape.begin() + range.begin, shape.begin() + range.end);
  return reshape(kept, shape);
}

Tensor scaled_sum(const char* op, const Tensor& x, Range range, float scale) {
  require_floating(op, x);
  Tensor y = cast(reduce(Reduction::sum, x, range, scale), x.dtype());
  record(y, {x}, [scale, shape = x.shape()](const Tensor& dy) {
    return Gradients{broadcast_to(scale == 1 ? dy : dy * scale, shape)};
  });
  return y;
}

Tensor maximum(const Tensor& x, Range range) {
  require_floating("max", x);
  for (int64_t i = range.begin; i < range.end; ++i) {
    if (x.shape()[i] == 0) fail("max: {} has nothing to take the maximum of", to_string(x.shape()));
  }
  Tensor y = cast(reduce(Reduction::maximum, x, range), x.dtype());
  record(y, {x}, [x, range, y = y.detach()](const Tensor& dy) {
    const Tensor is_maximum = combine(Operation::equal, x, y);
    return Gradients{is_maximum * cast(dy / reduce(Reduction::sum, is_maximum, range), x.dtype())};
  });
  return y;
}

Range one_dimension(const char* op, const Tensor& x, int dimension) {
  const int index = resolve_dimension(op, x.shape(), dimension);
  return {index, index + 1};
}

}  // namespace

void reduce_chunks(Reduction reduction, const View& x, int64_t chunk_length, const View& y,
                   float scale) {
  launch_in_parts(x.device, y.shape, [&](const Part& part) {
    const Range entries = elements_of(part[1], chunk_length, x.shape[1]);
    const View from = x.slice(0, part[0]).slice(1, entries).slice(2, part[2]);
    const View to = y.slice(0, part[0]).slice(1, part[1]).slice(2, part[2]);
    const kernels::Chunks chunks{.reduction = static_cast<uint32_t>(reduction),
                                 .scale = scale,
                                 .outer_count = u32(part[0].size()),
                                 .length = u32(entries.size()),
                                 .inner_count = u32(part[2].size()),
                                 .chunk_length = u32(chunk_length),
                                 .chunk_count = u32(part[1].size()),
                                 .x_outer_stride = u32(x.strides[0]),
                                 .x_stride = u32(x.strides[1]),
                                 .y_outer_stride = u32(y.strides[0]),
                                 .y_stride = u32(y.strides[1])};
    const int64_t chunk_count = part[0].size() * part[1].size();
    if (x.shape[2] != 1) {
      return plan(x.device, kernels::reduce_columns, {chunks, from, to},
                  chunk_count * divide_up(part[2].size(), group_columns));
    }
    const RowTeams teams{chunk_count, std::min(chunk_length, x.shape[1])};
    return plan(x.device, kernels::reduce_rows, {chunks, teams, from, to}, teams.group_count());
  });
}

Tensor sum_to(const Tensor& x, const Shape& shape, DType dtype) {
  Shape target = shape;
  target.insert(target.begin(), x.rank() - shape.size(), 1);
  Tensor result = x.detach();
  for (int64_t begin = 0, end = 0; begin < x.rank(); begin = end + 1) {
    bool shrinks = false;
    for (end = begin; end < x.rank() && target[end] == 1; ++end) shrinks |= x.shape()[end] != 1;
    if (shrinks) result = reduce(Reduction::sum, result, {begin, end});
  }
  return cast(reshape(result, shape), dtype);
}

Tensor sum(const Tensor& x) { return reshape(scaled_sum("sum", x, {0, x.rank()}, 1), {}); }

Tensor sum(const Tensor& x, int dimension, bool keep_dimension) {
  const Range range = one_dimension("sum", x, dimension);
  const Tensor kept = scaled_sum("sum", x, range, 1);
  return keep_dimension ? kept : without(kept, range);
}

Tensor mean(const Tensor& x) {
  const float scale = 1 / static_cast<float>(x.element_count());
  return reshape(scaled_sum("mean", x, {0, x.rank()}, scale), {});
}

Tensor mean(const Tensor& x, int dimension, bool keep_dimension) {
  const Range range = one_dimension("mean", x, dimension);
  const Tensor kept = scaled_sum("mean", x, range, 1 / static_cast<float>(x.size(dimension)));
  return keep_dimension ? kept : without(kept, range);
}

Tensor max(const Tensor& x) { return reshape(maximum(x, {0, x.rank()}), {}); }

Tensor max(const Tensor& x, int dimension, bool keep_dimension) {
  const Range range = one_dimension("max", x, dimension);
  const Tensor kept = maximum(x, range);
  return keep_dimension ? kept : without(kept, range);
}

}  // namespace ingot
