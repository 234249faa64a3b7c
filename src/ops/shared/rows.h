#pragma once

#include <algorithm>
#include <bit>

#include "ingot/ops.h"
#include "kernels/constants/columns.h"
#include "kernels/constants/rows.h"
#include "ops/shared/launch.h"

// The host's side of rows.slang and columns.slang.

namespace ingot {

constexpr int64_t group_columns = group_size / slang::columns::row_lanes * pack_size;

/// Threads to a row. About four packs each hide the latency of memory, and keep most rows within a
/// subgroup, which needs no barrier.
constexpr uint32_t team_size_for(int64_t width) {
  constexpr int64_t packs_per_thread = 4;
  return std::bit_ceil(u32(std::min(divide_up(width, pack_size * packs_per_thread), group_size)));
}

using RowStage = slang::rows::Stage;

/// The `Rows` parameter of a kernel, and its number of groups.
struct RowTeams {
  int64_t count;
  int64_t width;
  int64_t team_size = team_size_for(width);
  RowStage stage = RowStage::whole;

  int64_t group_count() const { return divide_up(count * team_size, group_size); }

  /// A template, as the struct is generated with each kernel that takes it.
  template <typename Rows>
  operator Rows() const {
    return {u32(count), u32(width), u32(team_size), static_cast<uint32_t>(stage)};
  }
};

/// Queues a kernel with a team for each row of `matrix`. `arguments_for` gets a range of the rows.
template <typename Arguments, typename MakeArguments>
void launch_rows(const View& matrix, const kernels::KernelSet<Arguments>& kernel,
                 const MakeArguments& arguments_for) {
  launch_in_parts(matrix.device, {matrix.shape[0]}, [&](const Part& part) {
    const RowTeams teams{part[0].size(), matrix.shape[1]};
    return plan(matrix.device, kernel, arguments_for(teams, part[0]), teams.group_count());
  });
}

/// The shape as a matrix whose rows are its last dimension.
inline Shape row_shape(const Shape& shape) {
  return {element_count({shape.begin(), shape.end() - 1}), shape.back()};
}

/// `x` as a contiguous matrix, copied if need be.
inline View as_rows(const Tensor& x) {
  return contiguous(x.detach()).view().reshape(row_shape(x.shape()));
}

/// `x` as a matrix with contiguous rows at any stride, if that takes no copy.
inline std::optional<View> try_rows(const View& x) {
  const std::optional<View> rows = x.try_reshape(row_shape(x.shape));
  return rows && (rows->strides[1] == 1 || rows->shape[1] <= 1) ? rows : std::nullopt;
}

/// `x` off the tape, copied only if it is no such matrix.
inline Tensor with_even_rows(const Tensor& x) {
  return try_rows(x.view()) ? x.detach() : contiguous(x.detach());
}

/// `x` as a contiguous vector, copied if need be.
inline View as_flat(const Tensor& x) {
  return contiguous(x.detach()).view().reshape({x.element_count()});
}

/// `x` off the tape and contiguous, or absent.
inline View as_dense(const Tensor& x) {
  return x.defined() ? as_flat(x).reshape(x.shape()) : View{};
}

/// The same bytes, which must be contiguous and whole words.
inline View as_words(const View& x) {
  const auto words = [&](int64_t count) {
    return static_cast<int64_t>(size_of(x.dtype, count)) / 4;
  };
  return {x.device, x.block, DType::i32, words(x.offset), {words(x.element_count())}, {1}};
}

/// A weight or bias as kernels take it: contiguous f32, or absent.
inline View as_f32_vector(const Tensor& vector) {
  return vector.defined() ? as_flat(cast(vector.detach(), DType::f32)) : View{};
}

/// A matrix whose 16-bit rows all start on 16 bytes, as tensor cores and vector accesses want. The
/// padding is outside the view, so nothing ever reads it.
inline View allocate_aligned_rows(const Device& device, Shape shape, DType dtype) {
  const int64_t width = shape.back();
  if (size_of(dtype) == 2) shape.back() = divide_up(width, pack_size) * pack_size;
  return View::allocate(device, shape, dtype).slice(static_cast<int>(shape.size()) - 1, {0, width});
}

/// Of the same shape and type, with aligned rows if `x`, which has even ones, pads its own.
inline Tensor empty_like(const Tensor& x) {
  if (x.is_contiguous()) return Tensor::empty(x.device(), x.shape(), x.dtype());
  return Tensor(allocate_aligned_rows(x.device(), x.shape(), x.dtype()));
}

}  // namespace ingot
