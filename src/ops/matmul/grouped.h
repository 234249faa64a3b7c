#pragma once

#include <array>

#include "ingot/tensor.h"

namespace ingot {

/// What is added to a product of groups. Each may be absent.
struct GroupedAddends {
  /// The operands of a second such product, as the last half of an adapter is.
  Tensor x = {};
  Tensor weight = {};
  Tensor bias = {};  ///< `[groups, outputs]`, with no gradient. Only where `has_tall_groups`.
};

/// `linear` with a matrix for each group of rows. `x` is `[rows, inputs]` and `weight`, which may
/// be quantized, `[groups, outputs, inputs]`. Group g has the rows from `bounds[g]` up to `bounds[g
/// + 1]`; those are i32, and rise from 0 to the number of rows.
Tensor grouped_linear(const Tensor& x, const Tensor& weight, const Tensor& bounds,
                      const GroupedAddends& addends = {});

/// Whether it takes Hopper's kernel for groups of many rows. With those, unpacking quantized
/// matrices first costs less than doing so for every tile.
bool has_tall_groups(const Tensor& x, const Tensor& weight);

/// `grouped_linear` with each of two weights that are trained. One product gives `x` its gradient.
std::array<Tensor, 2> grouped_pair(const Tensor& x, const std::array<Tensor, 2>& weights,
                                   const Tensor& bounds);

}  // namespace ingot
