#pragma once

#include "kernels/finish_product.h"
#include "ops/project/fused_product.h"

// What the products on matrix units share.

namespace ingot {

kernels::FusedShape shape_of(const Matrix& matrix, const View& y, Finish finish,
                             int64_t split_count);

/// For tiles of `weight_rows` by `input_rows`. A stack has room for a ragged tile in each group.
int64_t tile_count(const kernels::FusedShape& shape, int64_t weight_rows, int64_t input_rows);

/// Whether CUDA's kernels can read contiguous 16-bit rows and their norm in whole vectors.
bool has_whole_packs(const View& x, const RowNorm& norm);

/// Whether a kernel that is the fastest for up to `usual` rows of one matrix should take `x`.
bool has_few_rows(const View& x, const Matrix& matrix, int64_t usual);

/// The rows after their norm. `x` must have whole packs.
View normalised(const View& x, const RowNorm& norm);

/// Rows as fp8, each with a scale.
struct ScaledRows {
  View bytes;
  View scales;
};

/// Writes both, of rows that have whole packs.
void narrow_to_fp8(const View& x, const RowNorm& norm, const ScaledRows& result);

/// Queues finish_product.slang.
void finish_sums(const kernels::FusedShape& shape, const View& partials, const View& row_scales,
                 const Matrix& matrix, const View& y);

/// Queues multiply_tiles.cu, for rows in the type of the weights.
void multiply_tiles(const ScaledRows& rows, const Matrix& matrix, const View& y, Finish finish);

}  // namespace ingot
