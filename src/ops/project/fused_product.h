#pragma once

#include <algorithm>
#include <functional>

#include "core/view.h"

// Products of rows and frozen weights that take in what stands around them. Each kind says which
// operands suit it, and then prepares the rows once for any number of matrices.

namespace ingot {

/// An RMS norm that the rows go through first, if its weight is present.
struct RowNorm {
  View weight = {};
  float epsilon = 0;
};

struct Matrix {
  View weight;
  View bias = {};
  View scales = {};  ///< For each row of an fp8 weight.
  /// For a stack of matrices: group g has the input's rows from `bounds[g]` up to `bounds[g + 1]`.
  View bounds = {};

  int64_t row_count() const { return weight.shape[0]; }
  int64_t group_count() const { return bounds.present() ? bounds.shape[0] - 1 : 0; }
  /// Of the matrix, or of each in a stack.
  int64_t own_rows() const { return row_count() / std::max<int64_t>(group_count(), 1); }
};

/// What follows a product and its bias.
struct Finish {
  bool is_gated = false;  ///< SwiGLU of the two halves of the weights.
  bool accumulates = false;
  float scale = 1;
  bool clamps = false;  ///< That SwiGLU is the clamped one.
};

/// Writes `y`, which has the type of the rows.
using FusedProduct = std::function<void(const Matrix& matrix, const View& y, Finish finish)>;

/// A GPU's product for each of a few f32 rows, on weights of any type.
bool suits_vectors(const View& x, const RowNorm& norm, const Matrix& matrix);
FusedProduct vector_product(const View& x, const RowNorm& norm);
/// The same where each of the `choices` names a matrix of a stack.
void multiply_chosen(const View& x, const RowNorm& norm, const Matrix& matrix, const View& choices,
                     const View& y, Finish finish);

/// Q3_K to Q6_K and IQ4_XS on CUDA's integer tensor cores, which take their codes as bytes.
bool suits_digits(const View& x, const RowNorm& norm, const Matrix& matrix);
FusedProduct digit_product(const View& x, const RowNorm& norm);

/// A stack in MXFP4, which CUDA widens to bf16 in the registers of its tensor cores.
bool suits_fp4(const View& x, const RowNorm& norm, const Matrix& matrix);
FusedProduct fp4_product(const View& x, const RowNorm& norm);
/// The same in the place of `multiply_chosen`, for some of its operands.
bool suits_chosen_fp4(const View& x, const Matrix& matrix, const View& y);
void multiply_chosen_fp4(const View& x, const RowNorm& norm, const Matrix& matrix,
                         const View& choices, const View& y, Finish finish);

/// Any quantized type, unpacked on its way into the matrix units.
bool suits_blocks(const View& x, const RowNorm& norm, const Matrix& matrix);
FusedProduct block_product(const View& x, const RowNorm& norm);

/// 16-bit weights on Hopper, in tiles that its copy engine brings.
bool suits_tiles(const View& x, const RowNorm& norm, const Matrix& matrix);
FusedProduct tile_product(const View& x, const RowNorm& norm);

/// fp8 weights, for which each row is narrowed to fp8 too.
bool suits_fp8(const View& x, const RowNorm& norm, const Matrix& matrix);
FusedProduct fp8_product(const View& x, const RowNorm& norm);

/// Whether a kernel that never divides its launch can address all of `x`.
inline bool fits_binding(const View& x) {
  return x.binding().size_bytes + binding_alignment <= x.device.info().max_binding_bytes;
}

}  // namespace ingot
