// 4 x 4 blocks in registers, of which the portable matrix products are made.

__exported import memory;

struct Block {
  float4 rows[4];

  __init(float value) {
    [ForceUnroll] for (uint i = 0; i < 4; ++i) rows[i] = value;
  }

  Block transposed() {
    Block result;
    [ForceUnroll] for (uint i = 0; i < 4; ++i) {
      result.rows[i] = float4(rows[0][i], rows[1][i], rows[2][i], rows[3][i]);
    }
    return result;
  }

  /// Adds the outer product.
  [mutating] void accumulate(float4 down, float4 across) {
    [ForceUnroll] for (uint i = 0; i < 4; ++i) rows[i] = fma(float4(down[i]), across, rows[i]);
  }
}

/// From a matrix whose rows are contiguous. Rows and columns beyond the counts read as 0.
Block load_block<E : IElement>(Input<E> matrix, uint index, uint row_stride, int row_count,
                               int column_count) {
  Block block;
  [ForceUnroll] for (int i = 0; i < 4; ++i) {
    block.rows[i] = matrix.load_quad(index + i * row_stride, i < row_count ? column_count : 0);
  }
  return block;
}
