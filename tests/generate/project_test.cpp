#include "ops/project/project.h"

#include <gmock/gmock.h>

#include <cmath>
#include <random>

#include "core/dtype.h"
#include "ops/matmul/matrix_units.h"
#include "ops/project/fp8.h"
#include "support/devices.h"
#include "support/quantized_types.h"
#include "support/small_model.h"

namespace ingot::testing {
namespace {

using Floats = std::vector<float>;

struct Problem {
  std::vector<DType> types;
  int64_t rows;
  int64_t depth;
  int64_t width;  ///< Of each layer.
  bool has_extras = false;
  bool gated = false;
  DType dtype = DType::f32;  ///< Of the rows.
  int64_t group_count = 0;   ///< With any, each layer is a stack, and there are no extras.
};

class Reference {
 public:
  explicit Reference(Device device) : device_(std::move(device)) {}

  /// Returns a random tensor, and in `values` what it holds.
  Tensor make(const Shape& shape, DType dtype, Floats& values) {
    values.resize(element_count(shape));
    for (float& value : values) value = std::normal_distribution<float>()(random_);
    if (is_quantized(dtype))
      return Tensor::from_bytes(device_, shape, dtype, blocks_like(dtype, values));
    std::vector<std::byte> bytes(size_of(dtype, std::ssize(values)));
    narrow(dtype, values.data(), bytes.data(), values.size());
    widen(dtype, bytes.data(), values.data(), values.size());
    return Tensor::from_bytes(device_, shape, dtype, bytes);
  }

  double error_of(const Problem& problem) {
    const auto [types, rows, depth, width, has_extras, gated, dtype, group_count] = problem;
    const int64_t total_width = gated ? width : width * std::ssize(types);
    Floats x;
    Floats norm(depth, 1);
    Floats sum(rows * total_width);
    std::vector<Floats> weights(types.size());
    std::vector<Floats> biases(types.size(), Floats(width));
    std::vector<LinearWeights> layers;
    layers.reserve(types.size());
    for (size_t i = 0; i < types.size(); ++i) {
      const Shape shape = group_count > 0 ? Shape{group_count, width, depth} : Shape{width, depth};
      layers.push_back(types[i] == DType::fp8 ? to_fp8(make(shape, dtype, weights[i]))
                                              : LinearWeights{make(shape, types[i], weights[i])});
      if (has_extras) layers.back().bias = make({width}, DType::f32, biases[i]);
    }
    place_together(layers);
    ProjectOptions options{.gated = gated};
    if (has_extras) {
      options = {make({depth}, DType::f32, norm), 0.5F, gated, 0.25F,
                 make({rows, total_width}, dtype, sum)};
    }
    const Tensor inputs = make({rows, depth}, dtype, x);
    const std::vector<int32_t> bounds = uneven_bounds(rows, group_count);
    const Floats actual =
        (group_count > 0
             ? project_groups(inputs, layers, Tensor::from_ids(device_, {group_count + 1}, bounds))
             : project(inputs, layers, options))
            .to_floats();

    const auto product = [&](size_t layer, int64_t row, int64_t column) {
      const int64_t group = std::ranges::upper_bound(bounds, row) - bounds.begin() - 1;
      const float* weight = &weights[layer][(group * problem.width + column) * problem.depth];
      double total = 0;
      double squares = 0;
      for (int64_t i = 0; i < problem.depth; ++i) {
        const double input = x[row * problem.depth + i];
        total += input * norm[i] * weight[i];
        squares += input * input / static_cast<double>(problem.depth);
      }
      return total / (problem.has_extras ? std::sqrt(squares + 0.5) : 1) + biases[layer][column];
    };
    for (int64_t i = 0; i < std::ssize(sum); ++i) {
      const int64_t row = i / total_width;
      double value = product(i % total_width / width, row, i % width);
      if (gated) value *= product(1, row, i % width) / (1 + std::exp(-value));
      sum[i] += static_cast<float>(value) * options.scale;
    }
    return relative_error(actual, sum);
  }

 private:
  /// The second group is empty, and the later ones grow.
  static std::vector<int32_t> uneven_bounds(int64_t rows, int64_t count) {
    std::vector<int32_t> bounds{0};
    for (int64_t i = 1; i <= count; ++i)
      bounds.push_back(i == 2 ? bounds.back() : static_cast<int32_t>(rows * i * i / count / count));
    return bounds;
  }

  Device device_;
  std::mt19937 random_{1};
};

constexpr std::array types_for_digits{DType::q3_k, DType::q4_k, DType::q5_k, DType::q6_k,
                                      DType::iq4_xs};

class Project : public DeviceTest {};
INSTANTIATE_ON_DEVICES(Project);

TEST_P(Project, EveryTypeOfWeights) {
  std::vector<DType> types = quantized_types_for(device());
  types.insert(types.end(), {DType::f32, DType::bf16, DType::f16});
  for (const DType type : types) {
    if (!device().info().supports(type)) continue;
    // The CPU rounds the input to 8 bits for quantized weights.
    const double bound = device().info().is_host && is_quantized(type) ? 2e-2 : 2e-5;
    const int64_t unit = std::max<int64_t>(block_length(type), 8);
    // One pass of a small team, several passes of a whole group, and many rounds.
    for (const Problem& problem :
         std::vector<Problem>{{{type}, 1, 3 * unit, 7},
                              {{type, type}, 3, 8192 + 3 * unit, 8, true, true},
                              {{type, type, type}, 8, 768, 136, true}}) {
      EXPECT_LT(Reference(device({.check_memory = true})).error_of(problem), bound)
          << to_string(type) << " " << problem.depth;
    }
  }
}

TEST_P(Project, MixedTypesManyRowsAndSmallBindings) {
  const std::vector mixed{DType::q4_k, DType::q4_k, DType::q6_k};
  const Device cramped = device({.max_binding_bytes = 20'000, .check_memory = true});
  for (const Problem& problem :
       std::vector<Problem>{{mixed, 2, 512, 48, true},
                            {{DType::q4_k, DType::q6_k}, 1, 512, 48, true, true},
                            {{DType::f32, DType::f32}, 2, 256, 44, true, true},
                            {{DType::f32, DType::f32}, 9, 256, 44, true, true},
                            {{DType::f32}, 1, 30, 5, true}}) {
    const bool is_rounded = cramped.info().is_host && is_quantized(problem.types[0]);
    EXPECT_LT(Reference(cramped).error_of(problem), is_rounded ? 2e-2 : 2e-5) << problem.depth;
  }
}

TEST_P(Project, KQuantsAndEveryCountOfRowsThatAStepHas) {
  if (device().info().cuda_capability == 0) GTEST_SKIP() << "only CUDA multiplies them as integers";
  const Device checked = device({.check_memory = true});
  for (const DType type : types_for_digits) {
    // Half a unit in the last place of the result, on average.
    for (const auto& [dtype, bound] :
         {std::pair{DType::f32, 2e-5}, {DType::f16, 5e-4}, {DType::bf16, 4e-3}}) {
      for (const int64_t rows : {2, 3, 5, 6, 8, 9, 16}) {
        // Blocks for several turns of each warp's stages, and for fewer than all the warps.
        for (const Problem& problem :
             std::vector<Problem>{{{type, type}, rows, 27 * 256, 24, true, true, dtype},
                                  {{type}, rows, 768, 71, rows % 2 == 0, false, dtype}}) {
          EXPECT_LT(Reference(checked).error_of(problem), bound)
              << to_string(type) << " " << to_string(dtype) << " " << rows << " " << problem.depth;
        }
      }
    }
  }
}

TEST_P(Project, KQuantsOfMoreRowsThanTheGroupsTakeAtOnce) {
  if (device().info().cuda_capability == 0) GTEST_SKIP() << "only CUDA multiplies them as integers";
  const Device checked = device({.check_memory = true});
  for (const DType type : types_for_digits) {
    EXPECT_LT(Reference(checked).error_of({{type}, 1, 2048, 8200, true}), 2e-5);
    EXPECT_LT(Reference(checked).error_of({{type, type}, 2, 2304, 4504, true, true}), 2e-5);
    EXPECT_LT(Reference(checked).error_of({{type}, 14, 256, 9001, true}), 2e-5);
  }
}

TEST_P(Project, ARowThatIsNotFiniteSpoilsItsOwnResultsAlone) {
  if (device().info().cuda_capability == 0) GTEST_SKIP() << "only CUDA multiplies them as integers";
  Reference reference(device());
  Floats values;
  const std::array layers{LinearWeights{reference.make({32, 4096}, DType::q4_k, values)}};
  const Floats clean = project(reference.make({4, 4096}, DType::f32, values), layers).to_floats();
  values[5] = NAN;
  values[4096 + 300] = INFINITY;
  std::fill_n(values.begin() + 8192, 4096, 0);
  const Floats y = project(Tensor::from_floats(device(), {4, 4096}, values), layers).to_floats();
  for (size_t i = 0; i < y.size(); ++i) {
    if (i < 64) {
      EXPECT_FALSE(std::isfinite(y[i])) << i;
    } else {
      EXPECT_EQ(y[i], i < 96 ? 0 : clean[i]) << i;
    }
  }
}

/// Of the rows, the weights and the result, which are each rounded once, and more behind a gate.
double rounding_bound(DType dtype) { return dtype == DType::bf16 ? 6e-3 : 8e-4; }

/// Few tiles with a depth that is split, a ragged depth, more tiles than one wave, and stacks.
std::vector<Problem> fused_problems(DType type, DType dtype, int64_t rows, bool is_quick) {
  const int64_t unit = std::max<int64_t>(block_length(type), 16);
  std::vector<Problem> problems{{{type, type}, rows, 1024 + 3 * unit, 48, true, true, dtype},
                                {{type, type}, rows, unit, 80, true, false, dtype},
                                {{type, type}, 3 * rows, 256, 80, false, true, dtype, 5},
                                {{type}, rows, 3 * unit, 48, false, false, dtype, 5}};
  if (is_quick) return problems;
  problems.push_back({{type}, rows, 8192, 144, true, false, dtype});
  if (rows == 17 && !is_quantized(type))
    problems.push_back({{type, type}, rows, 256, 20'000, true, true, dtype});
  return problems;
}

TEST_P(Project, EveryQuantizedTypeOnMatrixUnits) {
  const Device checked = device({.check_memory = true});
  const bool is_quick = checked.info().is_software;
  using enum DType;
  // An emulated driver compiles slowly. These two have their runs apart, and a ragged depth.
  const std::vector types = is_quick ? std::vector{q4_k, q4_1} : quantized_types();
  int tested_count = 0;
  for (const DType dtype : {DType::f16, DType::bf16}) {
    if (checked.info().cuda_capability == 0 && cooperative_tile(checked, dtype) == 0) continue;
    for (const DType type : types) {
      // A GPU has an odd number of types, so each gets both counts of rows.
      const bool is_short = ++tested_count % 2 == 0;
      const int64_t rows = is_short ? 33 : is_quick ? 17 : 100;
      for (const Problem& problem : fused_problems(type, dtype, rows, is_quick)) {
        EXPECT_LT(Reference(checked).error_of(problem), rounding_bound(dtype))
            << to_string(type) << " " << to_string(dtype) << " " << rows << " " << problem.depth;
      }
    }
  }
  if (tested_count == 0) GTEST_SKIP() << "the device has no matrix units";
}

TEST_P(Project, SixteenBitsInEverySizeOfTile) {
  if (device().info().cuda_capability != 90) GTEST_SKIP() << "only Hopper has these kernels";
  for (const DType dtype : {DType::f16, DType::bf16}) {
    for (const int64_t rows : {1, 17, 64, 100, 256}) {
      for (const Problem& problem : fused_problems(dtype, dtype, rows, false)) {
        EXPECT_LT(Reference(device({.check_memory = true})).error_of(problem),
                  rounding_bound(dtype))
            << to_string(dtype) << " " << rows << " " << problem.depth << " " << problem.width;
      }
    }
  }
}

// Three bits of fraction leave an error of 2.6% in each operand, which a gate doubles.
TEST_P(Project, Fp8OnEveryGpuThatHasIt) {
  if (!device().info().supports(DType::fp8)) GTEST_SKIP() << "the device has no fp8";
  for (const int capability : {0, 89}) {
    const Device checked = device({.check_memory = true, .max_cuda_capability = capability});
    for (const int64_t rows : {1, 17, 64, 100, 300}) {
      const DType dtype = rows % 2 == 0 ? DType::bf16 : DType::f16;
      for (const Problem& problem : fused_problems(DType::fp8, dtype, rows, false)) {
        if (problem.group_count > 0 && checked.info().cuda_capability != 90) continue;
        EXPECT_LT(Reference(checked).error_of(problem), problem.gated ? 0.1 : 0.05)
            << capability << " " << rows << " " << problem.depth << " " << problem.width;
      }
    }
  }
}

TEST_P(Project, DeepProductsOfFewTilesFillPartsOfOneResult) {
  const Device checked = device({.check_memory = true});
  for (const bool is_whole : {false, true}) {
    const Problem problem{{DType::q4_k, DType::q6_k}, 9, 1024, 48, is_whole, is_whole};
    EXPECT_LT(Reference(checked).error_of(problem), checked.info().is_host ? 2e-2 : 2e-5);
  }
  EXPECT_LT(Reference(checked).error_of({{DType::f32}, 9, 1024, 48, true}), 2e-5);
}

}  // namespace
}  // namespace ingot::testing
