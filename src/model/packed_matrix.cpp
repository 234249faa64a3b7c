#include "model/packed_matrix.h"

#include <array>
#include <bit>
#include <cmath>
#include <cstring>

#include "core/blocks.h"
#include "core/dtype.h"
#include "core/error.h"
#include "ops/quantized/quantize.h"

namespace ingot {
namespace {

constexpr int64_t run_length = 32;
using Run = std::array<float, run_length>;

uint32_t word_at(Bytes words, int64_t index) {
  uint32_t word = 0;
  std::memcpy(&word, &words[sizeof word * index], sizeof word);
  return word;
}

/// `write_run(row, column, count, dtype, destination)` writes up to 32 neighbours. It goes down the
/// columns, which is how AWQ's and GPTQ's words lie.
template <typename WriteRun>
StoredTensor in_runs(DType own, const Shape& shape, const WriteRun& write_run) {
  const int64_t width = shape.back();
  return {.type = stored_type(width % run_length == 0 ? own : DType::f32),
          .shape = shape,
          .unpack = [=](int64_t first_row, int64_t row_count, DType dtype, std::byte* destination) {
            for (int64_t column = 0; column < width; column += run_length) {
              for (int64_t i = 0; i < row_count; ++i) {
                write_run(first_row + i, column, std::min(run_length, width - column), dtype,
                          destination + size_of(dtype, i * width + column));
              }
            }
          }};
}

void write_values(const std::string& name, const Run& values, int64_t count, DType dtype,
                  std::byte* destination) {
  if (!is_quantized(dtype)) return narrow(dtype, values.data(), destination, count);
  if (!quantize(dtype, values.data(), destination, count))
    fail("{} has a value that is not finite, or is too large", name);
}

class Integers {
 public:
  explicit Integers(IntegerMatrix matrix) : matrix_(std::move(matrix)) {}

  DType dtype() const {
    if (!keeps_codes() || matrix_.codes.bits > 4) return DType::q8_0;
    return matrix_.is_symmetric ? DType::q4_0 : DType::q4_1;
  }

  void operator()(int64_t row, int64_t first, int64_t count, DType dtype,
                  std::byte* destination) const {
    if (is_quantized(dtype) && keeps_codes()) return write_block(row, first, dtype, destination);
    Run values;
    for (int64_t i = 0; i < count; ++i) {
      const int64_t group = group_of(first + i);
      values[i] = matrix_.scales.at(row, group) *
                  static_cast<float>(matrix_.codes.at(row, first + i) - zero_of(row, group));
    }
    write_values(matrix_.name, values, count, dtype, destination);
  }

 private:
  bool keeps_codes() const {
    return !matrix_.is_scattered && matrix_.scales.tile_columns % run_length == 0 &&
           (matrix_.codes.bits <= 4 || matrix_.is_symmetric);
  }

  int middle() const { return 1 << (matrix_.codes.bits - 1); }
  int zero_of(int64_t row, int64_t group) const {
    return matrix_.zeros ? matrix_.zeros->at(row, group) : middle();
  }

  int64_t group_of(int64_t column) const {
    if (matrix_.groups.empty()) return column / matrix_.scales.tile_columns;
    const int64_t group = word_at(matrix_.groups, column);
    if (group * matrix_.scales.tile_columns >= matrix_.shape[1])
      fail("{} is damaged: column {} is in group {}, of too few", matrix_.name, column, group);
    return group;
  }

  void write_block(int64_t row, int64_t first, DType dtype, std::byte* destination) const {
    const int64_t group = group_of(first);
    const int zero = zero_of(row, group);
    if (matrix_.is_symmetric && zero != middle())
      fail("{} has the zero {}, but its config calls it symmetric", matrix_.name, zero);
    std::array<uint8_t, run_length> codes;
    const int shift = dtype == DType::q4_1 ? 0 : (dtype == DType::q4_0 ? 8 : 0) - zero;
    for (int64_t i = 0; i < run_length; ++i) {
      if (!matrix_.groups.empty() && word_at(matrix_.groups, first + i) != group)
        fail("{} has its groups out of order, but its config does not say so", matrix_.name);
      codes[i] = matrix_.codes.at(row, first + i) + shift;
    }

    const float scale = matrix_.scales.at(row, group);
    const auto put = [&](const auto& part) {
      std::memcpy(destination, &part, sizeof part);
      destination += sizeof part;
    };
    put(to_half(scale));
    if (dtype == DType::q8_0) return put(codes);
    if (dtype == DType::q4_1) put(to_half(-scale * static_cast<float>(zero)));
    for (int i = 0; i < 16; ++i) put(static_cast<uint8_t>(codes[i] | codes[i + 16] << 4));
  }

  IntegerMatrix matrix_;
};

std::array<float, 256> e4m3_values() {
  std::array<float, 256> values;
  for (int code = 0; code < 128; ++code) {
    const int exponent = code / 8;
    const auto whole = static_cast<float>(code % 8 + (exponent > 0 ? 8 : 0));
    values[code] = code == 127 ? NAN : std::ldexp(whole, std::max(exponent, 1) - 10);
    values[128 + code] = -values[code];
  }
  return values;
}

}  // namespace

int PackedNumbers::at(int64_t row, int64_t column) const {
  const int shift = 5 - std::countr_zero(static_cast<unsigned>(bits));
  int64_t& along = packs_rows ? row : column;
  int64_t place = along & ((1 << shift) - 1);
  along >>= shift;
  if (is_interleaved) place = place / 2 + (place % 2 << (shift - 1));
  const uint32_t word = word_at(words, row * row_step + column * column_step);
  return static_cast<int>(((word >> place * bits) + added) & ((1U << bits) - 1));
}

float TileScales::at(int64_t row, int64_t group) const {
  float scale = 0;
  widen(dtype, &values[size_of(dtype, row / tile_rows * row_step + group * column_step)], &scale,
        1);
  return scale;
}

StoredTensor from_integers(const IntegerMatrix& matrix) {
  const Integers integers(matrix);
  return in_runs(integers.dtype(), matrix.shape, integers);
}

StoredTensor from_fp8(const std::string& name, const StoredTensor& codes,
                      const TileScales& scales) {
  const auto write_run = [=, table = e4m3_values()](int64_t row, int64_t first, int64_t count,
                                                    DType dtype, std::byte* destination) {
    const Bytes own = codes.bytes.subspan(row * codes.shape[1] + first, count);
    Run values;
    for (int64_t i = 0; i < count;) {
      const int64_t group = (first + i) / scales.tile_columns;
      const float scale = scales.at(row, group);
      for (; i < std::min(count, (group + 1) * scales.tile_columns - first); ++i)
        values[i] = scale * table[std::to_integer<size_t>(own[i])];
    }
    write_values(name, values, count, dtype, destination);
  };
  return in_runs(DType::q8_0, codes.shape, write_run);
}

StoredTensor from_mxfp4(const StoredTensor& nibbles, const StoredTensor& exponents) {
  Shape shape = exponents.shape;
  shape.back() *= run_length;
  const auto write_run = [=](int64_t row, int64_t first, int64_t /*count*/, DType dtype,
                             std::byte* destination) {
    const int64_t index = (row * shape.back() + first) / run_length;
    const auto* pairs = reinterpret_cast<const uint8_t*>(&nibbles.bytes[16 * index]);
    blocks::MXFP4 block{.exponent = std::to_integer<uint8_t>(exponents.bytes[index])};
    for (size_t i = 0; i < 8; ++i) {
      block.nibbles[2 * i] = (pairs[i] & 0x0F) | pairs[i + 8] << 4;
      block.nibbles[2 * i + 1] = pairs[i] >> 4 | (pairs[i + 8] & 0xF0);
    }
    if (is_quantized(dtype)) {
      std::memcpy(destination, &block, sizeof block);
      return;
    }
    Run values;
    widen(DType::mxfp4, reinterpret_cast<const std::byte*>(&block), values.data(), run_length);
    narrow(dtype, values.data(), destination, run_length);
  };
  return in_runs(DType::mxfp4, shape, write_run);
}

}  // namespace ingot
