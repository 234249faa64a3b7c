#include "kernels/index.h"

#include <bit>

#include "ingot/autograd.h"
#include "ingot/math.h"
#include "ops/shared/checks.h"
#include "ops/shared/rows.h"

namespace ingot {
namespace {

// One thread walks over them, so this bounds the time of a launch.
constexpr int64_t most_scattered_ids = 16384;

/// Threads to a line, for this much work.
int64_t lanes_for(int64_t count) {
  return std::clamp<int64_t>(std::bit_floor(static_cast<uint64_t>(count / 4)), 1, group_size);
}

/// Contiguous rows along the dimension, of ids or of f32.
View lines_of(const Tensor& x, int dimension) {
  const Tensor turned = transpose(x.detach(), dimension, -1);
  return as_rows(x.dtype() == DType::i32 ? turned : cast(turned, DType::f32));
}

/// The reverse, for a tensor that has the shape of `like` in the other dimensions.
Tensor from_lines(const View& lines, int dimension, const Tensor& like) {
  Shape shape = transpose(like.detach(), dimension, -1).shape();
  shape.back() = lines.shape[1];
  return transpose(Tensor(lines.reshape(shape)), dimension, -1);
}

int checked_dimension(const char* op, const Tensor& x, int dimension, const Tensor& ids) {
  require_floating(op, x);
  require_ids(op, ids);
  require_same_device(op, x, {ids});
  const int along = resolve_dimension(op, x.shape(), dimension);
  Shape shape = x.shape();
  if (ids.rank() == x.rank()) shape[along] = ids.size(along);
  if (shape != ids.shape() || (x.size(along) == 0 && ids.element_count() > 0)) {
    fail("{}: ids of {} do not fit dimension {} of {}", op, to_string(ids.shape()), along,
         to_string(x.shape()));
  }
  return along;
}

Tensor scattered(const Tensor& x, int dimension, const Tensor& ids, const Tensor& given,
                 bool adds) {
  const int along = checked_dimension("scatter", x, dimension, ids);
  require_floating("scatter", given);
  require_same_device("scatter", x, {given});
  const Tensor values = broadcast_to(cast(given, x.dtype()), ids.shape());
  const View sources = lines_of(values, along);
  const View places = lines_of(ids, along);
  const View before = lines_of(x, along);
  const View lines = View::allocate(x.device(), before.shape, DType::f32);
  copy_into(Tensor(lines), Tensor(before));
  const int64_t count = places.shape[1];
  const int64_t lanes = lanes_for(count);
  for (int64_t begin = 0; begin < count; begin += most_scattered_ids) {
    launch_in_parts(x.device(), {lines.shape[0]}, [&](const Part& part) {
      return plan(x.device(), kernels::scatter_in_lines,
                  {u32(part[0].size()), u32(lines.shape[1]), u32(count), u32(begin),
                   u32(std::min(begin + most_scattered_ids, count)), u32(lanes), adds,
                   sources.slice(0, part[0]), places.slice(0, part[0]), lines.slice(0, part[0])},
                  divide_up(part[0].size() * lanes, group_size));
    });
  }
  Tensor y = cast(from_lines(lines, along, x), x.dtype());
  record(y, {x, values}, [=](const Tensor& dy) {
    return Gradients{adds ? dy : scatter(dy, along, ids, scalar_like(dy, 0)),
                     gather(dy, along, ids)};
  });
  return y;
}

Tensor largest_ids(const char* op, const Tensor& x, int64_t count, int dimension) {
  require_floating(op, x);
  const int along = resolve_dimension(op, x.shape(), dimension);
  if (count < 0 || count > x.size(along))
    fail("{}: cannot take {} from dimension {} of {}", op, count, along, to_string(x.shape()));
  const View lines = lines_of(x, along);
  const View ids = View::allocate(x.device(), {lines.shape[0], count}, DType::i32);
  const int64_t lanes = lanes_for(lines.shape[1]);
  for (int64_t rank = 0; rank < count; ++rank) {
    launch_in_parts(x.device(), {lines.shape[0]}, [&](const Part& part) {
      return plan(x.device(), kernels::find_next_largest,
                  {u32(part[0].size()), u32(lines.shape[1]), u32(count), u32(rank), u32(lanes),
                   lines.slice(0, part[0]), ids.slice(0, part[0])},
                  divide_up(part[0].size() * lanes, group_size));
    });
  }
  return from_lines(ids, along, x);
}

}  // namespace

Tensor gather(const Tensor& x, int dimension, const Tensor& ids) {
  const int along = checked_dimension("gather", x, dimension, ids);
  const View lines = lines_of(x, along);
  const View places = lines_of(ids, along);
  const View picked = View::allocate(x.device(), places.shape, DType::f32);
  launch_in_parts(x.device(), {lines.shape[0]}, [&](const Part& part) {
    return plan(x.device(), kernels::gather_in_lines,
                {u32(part[0].size()), u32(lines.shape[1]), u32(places.shape[1]),
                 lines.slice(0, part[0]), places.slice(0, part[0]), picked.slice(0, part[0])},
                divide_up(part[0].size() * places.shape[1], group_size));
  });
  Tensor y = cast(from_lines(picked, along, ids), x.dtype());
  record(y, {x}, [along, ids, shape = x.shape()](const Tensor& dy) {
    return Gradients{scatter_add(zeros(dy.device(), shape, dy.dtype()), along, ids, dy)};
  });
  return y;
}

Tensor scatter(const Tensor& x, int dimension, const Tensor& ids, const Tensor& values) {
  return scattered(x, dimension, ids, values, false);
}

Tensor scatter_add(const Tensor& x, int dimension, const Tensor& ids, const Tensor& values) {
  return scattered(x, dimension, ids, values, true);
}

Largest topk(const Tensor& x, int64_t count, int dimension) {
  const Tensor ids = largest_ids("topk", x, count, dimension);
  return {gather(x, dimension, ids), ids};
}

Tensor argmax(const Tensor& x, int dimension, bool keep_dimension) {
  const Tensor ids = largest_ids("argmax", x, 1, dimension);
  return keep_dimension ? ids : unstack(ids, dimension).front();
}

Tensor argmin(const Tensor& x, int dimension, bool keep_dimension) {
  return argmax(-x.detach(), dimension, keep_dimension);
}

Tensor ids_as_floats(const Tensor& ids) {
  require_ids("ids_as_floats", ids);
  const View flat = as_flat(ids);
  const View y = View::allocate(ids.device(), flat.shape, DType::f32);
  launch_in_parts(ids.device(), flat.shape, [&](const Part& part) {
    return plan(ids.device(), kernels::widen_ids,
                {u32(part[0].size()), flat.slice(0, part[0]), y.slice(0, part[0])},
                divide_up(part[0].size(), group_size));
  });
  return Tensor(y.reshape(ids.shape()));
}

}  // namespace ingot
