#pragma once

#include <optional>
#include <string>

#include "formats/safetensors.h"

// The matrices of quantized folders, as tensors that `unpack` into one of GGUF's types. Each
// function trusts the shapes that it is given.

namespace ingot {

/// A matrix of whole numbers that share 32-bit words, the first lowest.
struct PackedNumbers {
  Bytes words;
  int bits = 4;
  bool packs_rows = false;  ///< A word has neighbours in a column, and not in a row.
  int64_t row_step = 0;     ///< In words, as is the next.
  int64_t column_step = 0;
  bool is_interleaved = false;  ///< A word has its even neighbours before its odd ones.
  int added = 0;                ///< To each, within its bits.

  int at(int64_t row, int64_t column) const;
};

/// A floating-point scale for each tile of a matrix.
struct TileScales {
  Bytes values;
  DType dtype = DType::f32;
  int64_t tile_rows = 1;
  int64_t tile_columns = 1;
  int64_t row_step = 0;  ///< In values, as is the next.
  int64_t column_step = 1;

  float at(int64_t row, int64_t group) const;
};

/// `weight = scale * (code - zero)`, with a scale and a zero for each group of columns.
struct IntegerMatrix {
  std::string name;
  Shape shape;
  PackedNumbers codes;
  TileScales scales;
  std::optional<PackedNumbers> zeros = {};  ///< Without them, each is half of the codes' range.
  Bytes groups = {};                        ///< If present, the I32 number of each column's group.
  bool is_symmetric = true;
  bool is_scattered = false;  ///< A group's columns are not neighbours.
};

/// Its codes stay as they are in Q4_0, Q4_1 or Q8_0 if that can be. Else it is rounded to Q8_0.
StoredTensor from_integers(const IntegerMatrix& matrix);

/// Of E4M3 `codes`. It is rounded to Q8_0.
StoredTensor from_fp8(const std::string& name, const StoredTensor& codes, const TileScales& scales);

/// Of U8 `[..., blocks, 16]` with neighbours in a byte, and an exponent for each block.
StoredTensor from_mxfp4(const StoredTensor& nibbles, const StoredTensor& exponents);

}  // namespace ingot
