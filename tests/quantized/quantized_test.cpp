// tests/oracle/test_gguf_quantized.py holds the formats themselves to the `gguf` package.
#include "ops/quantized/quantized.h"

#include <gmock/gmock.h>
#include <hwy/targets.h>

#include <cmath>
#include <random>

#include "core/dtype.h"
#include "ingot/autograd.h"
#include "ingot/ops.h"
#include "ops/quantized/quantize.h"
#include "support/devices.h"
#include "support/errors.h"
#include "support/quantized_types.h"
#include "support/small_model.h"

namespace ingot::testing {
namespace {

using ::testing::HasSubstr;
using Floats = std::vector<float>;

/// Those that are written, with llama-quantize's errors on normally distributed values.
constexpr auto written_formats = std::to_array<std::pair<DType, double>>({
    {DType::q8_0, 0.0055},
    {DType::q4_0, 0.086},
    {DType::q4_1, 0.079},
    {DType::q5_0, 0.043},
    {DType::q5_1, 0.038},
    {DType::q2_k, 0.297},
    {DType::q3_k, 0.151},
    {DType::q4_k, 0.072},
    {DType::q5_k, 0.0365},
    {DType::q6_k, 0.018},
    {DType::iq4_nl, 0.0762},
    {DType::iq4_xs, 0.0769},
    {DType::mxfp4, 0.115},
});

Floats normal_values(size_t count, unsigned seed) {
  std::mt19937 random(seed);
  std::normal_distribution<float> normal;
  Floats values(count);
  for (float& value : values) value = normal(random);
  return values;
}

/// Quarters up to 127/4, with that in every 16: rounding to 8 bits, or to 16, leaves them as they
/// are.
Floats exact_values(size_t count, unsigned seed) {
  std::mt19937 random(seed);
  Floats values(count);
  for (size_t i = 0; i < count; ++i) {
    values[i] = static_cast<float>(i % 16 == 5 ? -127 : static_cast<int>(random() % 255) - 127) / 4;
  }
  return values;
}

struct Matrix {
  Matrix(DType type, Shape size, Floats source)
      : dtype(type),
        shape(std::move(size)),
        values(std::move(source)),
        bytes(blocks_like(type, values)) {}

  /// Three blocks to a row put the odd rows of some formats between two words.
  Matrix(DType type, int64_t rows)
      : Matrix(type, {rows, 3 * block_length(type)},
               normal_values(rows * 3 * block_length(type), 1)) {}

  Tensor on(const Device& device) const { return Tensor::from_bytes(device, shape, dtype, bytes); }

  /// `x` times this or its transpose, summed in f64.
  Floats times(const Floats& x, bool transposed) const {
    const int64_t depth = shape[transposed ? 1 : 0];
    const int64_t count = shape[transposed ? 0 : 1];
    Floats y;
    for (size_t row = 0; row < x.size(); row += depth) {
      for (int64_t j = 0; j < count; ++j) {
        double sum = 0;
        for (int64_t i = 0; i < depth; ++i) {
          sum += double{x[row + i]} * values[transposed ? j * depth + i : i * count + j];
        }
        y.push_back(static_cast<float>(sum));
      }
    }
    return y;
  }

  DType dtype;
  Shape shape;
  Floats values;
  std::vector<std::byte> bytes;
};

TEST(Quantize, ErrorsAreWhatTheBitsAllow) {
  for (const auto& [dtype, limit] : written_formats) {
    for (const float size : {0.02F, 100.0F}) {
      Floats source = normal_values(1 << 15, 2);
      for (float& value : source) value *= size;
      EXPECT_LT(relative_error(Matrix(dtype, {1, 1 << 15}, source).values, source), limit)
          << to_string(dtype);
    }
  }
  EXPECT_EQ(std::ranges::count_if(quantized_types(), can_quantize), written_formats.size());
  EXPECT_THAT(error_from([] { quantize(DType::iq2_s, nullptr, nullptr, 0); }),
              HasSubstr("iq2_s can be read, but not written"));
}

/// The mean products of inputs that share one direction, and of which every eighth is large.
double product_of(size_t i, size_t j) {
  const auto size = [](size_t column) { return column % 8 == 3 ? 6.0 : 1.0; };
  return size(i) * size(j) * (i == j ? 1 : (i + j) % 2 == 0 ? 0.8 : -0.8);
}

TEST(Quantize, AMetricLowersTheErrorOfTheProduct) {
  for (const auto& [dtype, limit] : written_formats) {
    const size_t length = block_length(dtype) == 32 ? 96 : span_length;
    Floats products;
    for (size_t i = 0; i < length; ++i) {
      for (size_t j = 0; j <= i; ++j) products.push_back(static_cast<float>(product_of(i, j)));
    }
    const ErrorMetric metric(products, group_length(dtype));
    const auto cost = [&, type = dtype](const ErrorMetric* told) {
      double total = 0;
      for (unsigned seed = 0; seed < 40; ++seed) {
        const Floats source = normal_values(length, seed);
        std::vector<std::byte> bytes(size_of(type, std::ssize(source)));
        Floats rounded(length);
        EXPECT_TRUE(quantize(type, source.data(), bytes.data(), length, told));
        widen(type, bytes.data(), rounded.data(), length);
        for (size_t i = 0; i < length * length; ++i) {
          const size_t row = i / length, column = i % length;
          total += product_of(row, column) * (rounded[row] - source[row]) *
                   (rounded[column] - source[column]);
        }
      }
      return total;
    };
    // Feedback can cancel the shared direction, which is four fifths of the cost.
    EXPECT_LT(cost(&metric), 0.3 * cost(nullptr)) << to_string(dtype);
  }
}

TEST(Quantize, TakesConstantBlocksAndRefusesWhatItCannotHold) {
  for (const auto& [dtype, limit] : written_formats) {
    // MXFP4's scales are powers of two.
    const double share = dtype == DType::mxfp4 ? 0.2 : 0.002;
    for (const float value : {0.0F, 1e-30F, 0.3F, -7.0F, 30000.0F}) {
      for (const float result : Matrix(dtype, {1, 256}, Floats(256, value)).values) {
        ASSERT_NEAR(result, value, share * std::abs(value) + 1e-29) << to_string(dtype);
      }
    }
    std::array<std::byte, 512> room;
    for (const float value : {1e6F, NAN}) {
      EXPECT_FALSE(quantize(dtype, Floats(256, value).data(), room.data(), 256));
    }
  }
}

TEST(IntegerProduct, IsExactForExactActivationsInEveryInstructionSet) {
  const Device cpu = shared_device("cpu", {.check_memory = true});
  for (int64_t targets = hwy::SupportedTargets(); targets != 0; targets &= targets - 1) {
    hwy::SetSupportedTargetsForTest(targets);
    for (const DType dtype : quantized_types()) {
      Matrix weight(dtype, 77);
      // The extreme codes, which a saturating sum would get wrong.
      std::fill_n(&weight.bytes[8 * size_of(dtype) - (dtype == DType::iq1_m ? 20 : 16)], 12,
                  std::byte{dtype == DType::q8_0 ? uint8_t{0x80} : uint8_t{0xFF}});
      widen(dtype, weight.bytes.data(), weight.values.data(), weight.values.size());
      for (const int64_t rows : {1, 4, 5, 23, 300}) {
        Floats x = exact_values(rows * weight.shape[1], 3);
        std::fill_n(x.begin(), weight.shape[1], -127.0F / 4);
        const Tensor y =
            linear(Tensor::from_floats(cpu, {rows, weight.shape[1]}, x), weight.on(cpu));
        EXPECT_LT(relative_error(y.to_floats(), weight.times(x, true)), 1e-5)
            << to_string(dtype) << ", " << rows << " rows, " << hwy::TargetName(targets & -targets);
      }
    }
  }
  hwy::SetSupportedTargetsForTest(0);
}

TEST(IntegerProduct, RoundsActivationsFinelyAndKeepsNaNToItsRow) {
  const Device cpu = shared_device("cpu");
  for (const DType dtype : quantized_types()) {
    const Matrix weight(dtype, 40);
    const int64_t width = weight.shape[1];
    for (const int64_t rows : {2, 9}) {
      Floats x = normal_values(rows * width, 4);
      Floats expected = weight.times(x, true);
      x[x.size() - 7] = NAN;
      Floats y = linear(Tensor::from_floats(cpu, {rows, width}, x), weight.on(cpu)).to_floats();
      EXPECT_TRUE(std::all_of(y.end() - 40, y.end(), [](float it) { return std::isnan(it); }));
      for (Floats* values : {&y, &expected}) values->resize(values->size() - 40);
      EXPECT_LT(relative_error(y, expected), 0.01) << to_string(dtype);
    }
  }
}

TEST(IntegerProduct, AHugeActivationDoesNotSpoilItsNeighbours) {
  const Device cpu = shared_device("cpu", {.check_memory = true});
  for (const DType dtype : {DType::q4_k, DType::q6_k}) {
    const Matrix weight(dtype, 70);
    const int64_t width = weight.shape[1];
    for (const int64_t rows : {1, 3, 300}) {
      Floats x = normal_values(rows * width, 5);
      for (int64_t row = 0; row < rows; row += 1 + row % 2 * 3) x[row * width + row] = 300;
      const Floats expected = weight.times(x, true);
      const Floats y =
          linear(Tensor::from_floats(cpu, {rows, width}, x), weight.on(cpu)).to_floats();
      // The ordinary values alone give products of about 28, which 8 bits would miss by 3.
      for (size_t i = 0; i < y.size(); ++i) ASSERT_NEAR(y[i], expected[i], 0.8) << i;
    }
  }
}

class Quantized : public DeviceTest {
 protected:
  static Device checked() { return device({.check_memory = true}); }
  static Device with_small_bindings() {
    return device({.max_binding_bytes = 16 << 10, .check_memory = true});
  }

  void TearDown() override {
    checked().synchronize();
    with_small_bindings().synchronize();
  }
};

TEST_P(Quantized, UnpacksToTheHostsValues) {
  for (const DType dtype : quantized_types()) {
    const Matrix matrix(dtype, 301);
    for (const Device& target : {checked(), with_small_bindings()}) {
      const Tensor weight = matrix.on(target);
      EXPECT_EQ(weight.to_floats(), matrix.values);
      EXPECT_EQ(cast(weight, DType::f32).to_floats(), matrix.values) << to_string(dtype);
      EXPECT_EQ(cast(slice(weight, 0, 1, 301), DType::f32).to_floats(),
                Floats(matrix.values.begin() + matrix.shape[1], matrix.values.end()));
    }
  }
  for (const DType dtype : quantized_types_for(checked())) {
    const Matrix matrix(dtype, 301);
    for (const DType narrow : {DType::bf16, DType::f16}) {
      if (!checked().info().supports(narrow)) continue;
      const Tensor exact = Tensor::from_floats(checked(), matrix.shape, matrix.values);
      EXPECT_EQ(cast(matrix.on(checked()), narrow).to_floats(), cast(exact, narrow).to_floats());
    }
  }
}

TEST_P(Quantized, EmbeddingLooksRowsUpAndGivesNaNOutsideTheTable) {
  const std::vector<int32_t> ids{300, 0, 151, 151, 301, -1};
  for (const DType dtype : quantized_types_for(checked())) {
    const Matrix table(dtype, 301);
    const int64_t width = table.shape[1];
    const Device target = with_small_bindings();
    const Tensor y = embedding(table.on(target), Tensor::from_ids(target, {2, 3}, ids));
    EXPECT_EQ(y.shape(), (Shape{2, 3, width}));
    const Floats values = y.to_floats();
    for (int64_t i = 0; i < std::ssize(values); ++i) {
      ASSERT_TRUE(i < 4 * width ? values[i] == table.values[ids[i / width] * width + i % width]
                                : std::isnan(values[i]))
          << to_string(dtype) << " at " << i;
    }
  }
}

TEST_P(Quantized, LinearAndItsGradients) {
  constexpr int64_t count = 45;
  const auto check = [&](const Device& target, DType format, DType dtype, int64_t rows,
                         double limit) {
    const Matrix weight(format, count);
    const Floats x_values = exact_values(rows * weight.shape[1], 5);
    const Floats dy = exact_values(rows * count, 6);
    const Floats offsets = exact_values(count, 7);
    const Tensor x =
        Tensor::from_floats(target, {1, rows, weight.shape[1]}, x_values, dtype).require_grad();
    const Tensor bias = Tensor::from_floats(target, {count}, offsets).require_grad();
    const Tensor y = linear(x, weight.on(target), bias);
    sum(cast(y, DType::f32) * Tensor::from_floats(target, y.shape(), dy)).backward();

    Floats expected = weight.times(x_values, true);
    Floats bias_gradient(count);
    for (size_t i = 0; i < expected.size(); ++i) {
      expected[i] += offsets[i % count];
      bias_gradient[i % count] += dy[i];
    }
    SCOPED_TRACE(to_string(format));
    EXPECT_LT(relative_error(y.to_floats(), expected), limit);
    EXPECT_LT(relative_error(x.grad().to_floats(), weight.times(dy, false)), limit);
    EXPECT_LT(relative_error(bias.grad().to_floats(), bias_gradient), limit);
  };
  for (const DType format : quantized_types_for(checked())) {
    for (const int64_t rows : {1, 9}) check(checked(), format, DType::f32, rows, 1e-5);
  }
  check(with_small_bindings(), DType::q6_k, DType::f32, 9, 1e-5);
  for (const DType dtype : {DType::bf16, DType::f16}) {
    if (!checked().info().supports(dtype)) continue;
    check(with_small_bindings(), DType::q4_k, dtype, 9, dtype == DType::f16 ? 1e-3 : 8e-3);
  }
}

TEST_P(Quantized, AProductAddsToPartOfAWiderMatrix) {
  const Matrix weight(DType::q5_0, 10);
  const Floats x = exact_values(3 * 96, 8);
  const Tensor wide = full(checked(), {3, 16}, 2);
  multiply_quantized(Tensor::from_floats(checked(), {3, 96}, x).view(), weight.on(checked()).view(),
                     wide.view().slice(1, {4, 14}), true);
  const Floats product = weight.times(x, true);
  Floats expected(48, 2);
  for (size_t i = 0; i < product.size(); ++i) expected[i / 10 * 16 + 4 + i % 10] += product[i];
  EXPECT_LT(relative_error(wide.to_floats(), expected), 1e-5);
}

TEST_P(Quantized, TheFusedLossEqualsTheComposedOne) {
  const Tensor weight = Matrix(DType::q4_k, 37).on(checked());
  const Tensor targets = Tensor::from_ids(checked(), {5}, std::vector{0, 36, 7, 7, 20});
  Floats values = normal_values(5 * 768, 9);
  for (float& value : values) value /= 20;
  const Tensor x = Tensor::from_floats(checked(), {5, 768}, values).require_grad();
  const Tensor composed = cross_entropy(linear(x, weight), targets);
  composed.backward();
  const Floats gradient = x.grad().to_floats();
  x.clear_grad();
  const Tensor fused = linear_cross_entropy(x, weight, targets);
  fused.backward();
  EXPECT_NEAR(fused.item(), composed.item(), 1e-4);
  EXPECT_LT(relative_error(x.grad().to_floats(), gradient), 1e-4);
}

TEST_P(Quantized, OtherOpsRefuseThem) {
  const Tensor weight = Matrix(DType::q4_0, 96).on(checked());
  const Tensor x = zeros(checked(), {96, 96});
  const std::vector<std::function<void()>> uses{
      [&] { matmul(x, weight); },
      [&] { linear(weight, x); },
      [&] { transpose(weight); },
      [&] { reshape(weight, {-1}); },
      [&] { slice(weight, 1, 0, 32); },
      [&] { concatenate({weight, weight}, 0); },
      [&] { copy_into(x, weight); },
      [&] { softmax(weight); },
      [&] { x + weight; },
      [&] { cast(x, DType::q4_0); },
      [&] { zeros(checked(), {32}, DType::q4_0); },
      [&] { weight.require_grad(); },
  };
  for (const auto& use : uses) EXPECT_THAT(error_from(use), HasSubstr("q4_0"));
}

INSTANTIATE_ON_DEVICES(Quantized);

}  // namespace
}  // namespace ingot::testing
