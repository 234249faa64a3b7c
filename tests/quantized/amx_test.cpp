// Where the processor has AMX, the tests of the integer product run on it. This one holds the use
// of its tiles to Intel's description of the instructions.
#include "device/cpu/amx.h"

#include <gtest/gtest.h>
#include <hwy/targets.h>

#include <cstring>
#include <random>

#include "device/cpu/thread_pool.h"
#include "ops/quantized/integer_product.h"
#include "support/quantized_types.h"

namespace ingot::testing {
namespace {

class PlainTiles final : public amx::StandIn {
 public:
  void configure(const amx::Config& config) override {
    std::memcpy(config_.data(), &config, sizeof config);
    EXPECT_EQ(config_[0], 1);
    for (int tile = 0; tile < 8; ++tile) {
      ASSERT_TRUE(rows(tile) <= 16 && row_bytes(tile) <= 64);
      clear(tile);
    }
  }
  void release() override { config_ = {}; }
  void clear(int tile) override { tiles_[tile] = {}; }

  void load(int tile, const void* first, size_t stride_bytes) override {
    for (size_t row = 0; row < rows(tile); ++row) {
      std::memcpy(&tiles_[tile][row], static_cast<const char*>(first) + row * stride_bytes,
                  row_bytes(tile));
    }
  }

  void store(int tile, void* first, size_t stride_bytes) override {
    for (size_t row = 0; row < rows(tile); ++row) {
      std::memcpy(static_cast<char*>(first) + row * stride_bytes, &tiles_[tile][row],
                  row_bytes(tile));
    }
  }

  void multiply(int sums, int a, int b) override {
    // The processor faults on any other shapes.
    ASSERT_TRUE(sums != a && sums != b && a != b && rows(sums) == rows(a) &&
                row_bytes(a) == 4 * rows(b) && row_bytes(sums) == row_bytes(b));
    for (size_t m = 0; m < rows(sums); ++m) {
      for (size_t k = 0; k < rows(b); ++k) {
        for (size_t n = 0; n < row_bytes(sums) / 4; ++n) {
          for (int shift = 0; shift < 32; shift += 8) {
            tiles_[sums][m][n] += static_cast<int8_t>(tiles_[a][m][k] >> shift) *
                                  static_cast<uint8_t>(tiles_[b][k][n] >> shift);
          }
        }
      }
    }
    ++product_count;
  }

  size_t product_count = 0;

 private:
  size_t rows(int tile) const { return config_[48 + tile]; }
  size_t row_bytes(int tile) const {
    return config_[16 + 2 * tile] + 256U * config_[17 + 2 * tile];
  }

  std::array<uint8_t, 64> config_{};
  std::array<std::array<std::array<int32_t, 16>, 16>, 8> tiles_{};
};

TEST(Amx, EmulatedTilesGiveTheProcessorsOwnBits) {
  constexpr int64_t row_count = 37;
  constexpr int64_t column_count = 45;
  std::mt19937 random(1);
  const auto draw = [&](int64_t count) {
    std::vector<float> values(count);
    for (float& value : values) value = std::normal_distribution<float>()(random);
    return values;
  };
  Scratch scratch;
  PlainTiles tiles;
  for (const DType dtype : quantized_types()) {
    const int64_t width = 3 * block_length(dtype);
    std::vector<float> values = draw(column_count * width);
    const std::vector<std::byte> weights = blocks_like(dtype, values);
    RoundedRows x = RoundedRows::layout(dtype, row_count, width);
    x.data = reinterpret_cast<std::byte*>(scratch.floats(row_count * x.row_bytes()));
    for (size_t row = 0; row < row_count; ++row) round_row(draw(width).data(), x, row, {0, width});

    const auto products = [&](amx::StandIn* stand_in) {
      std::vector<float> y(row_count * column_count);
      multiply_rounded(x, {weights.data(), dtype, column_count}, y.data(), scratch, stand_in);
      return y;
    };
    EXPECT_EQ(products(&tiles), products(nullptr)) << to_string(dtype);
  }
  // Only VNNI's panels suit the tiles, and every processor with AMX has that.
  EXPECT_EQ(tiles.product_count > 0, (hwy::SupportedTargets() & HWY_AVX3_DL) != 0);
}

}  // namespace
}  // namespace ingot::testing
