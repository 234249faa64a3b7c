#include "ops/low_rank/chosen_adapters.h"

#include <gmock/gmock.h>

#include <cmath>
#include <numeric>
#include <random>

#include "harness.h"

namespace ingot::testing {
namespace {

constexpr int64_t adapter_count = 3;
constexpr float epsilon = 0.25F;

struct Setting {
  int64_t row_count;
  int64_t depth;
  int64_t rank;
  std::vector<StackedFactors> layers;  ///< Without their starts.
  bool has_norm = false;
  bool is_gated = false;
  float scale = 1;
};

int64_t whole_packs(int64_t depth) { return (depth + 7) / 8 * 8; }

/// What an adapter adds to one output, for the operands of `check_setting`.
double change_of(const Setting& setting, const Arrays& x, int64_t row, int64_t adapter,
                 const StackedFactors& layer, int64_t output, std::vector<double>& shrunk) {
  if (adapter < 0 || !layer.is_present) return 0;
  const double* input = &x[0].values[row * setting.depth];
  if (output == 0) {
    const double mean = std::inner_product(input, input + setting.depth, input, 0.0) /
                        static_cast<double>(setting.depth);
    shrunk.assign(setting.rank, 0);
    for (int64_t r = 0; r < setting.rank; ++r) {
      const double* a =
          &x[2].values[layer.a_start + (adapter * setting.rank + r) * whole_packs(setting.depth)];
      for (int64_t i = 0; i < setting.depth; ++i)
        shrunk[r] +=
            a[i] * input[i] * (setting.has_norm ? x[3].values[i] / std::sqrt(mean + epsilon) : 1);
    }
  }
  const double* b =
      &x[2].values[layer.b_start + (adapter * layer.output_count + output) * setting.rank];
  return setting.scale * std::inner_product(shrunk.begin(), shrunk.end(), b, 0.0);
}

Array reference(const Setting& setting, const std::vector<int32_t>& choices, const Arrays& x) {
  const Array y = map_rows(x[1], [&](std::span<double> values, int64_t row) {
    std::vector<double> shrunk;
    for (auto value = values.begin(); const StackedFactors& layer : setting.layers) {
      for (int64_t output = 0; output < layer.output_count; ++output)
        *value++ += change_of(setting, x, row, choices[row] - 1, layer, output, shrunk);
    }
  });
  const int64_t half = y.shape[1] / 2;
  return !setting.is_gated ? y : tabulate({setting.row_count, half}, [&](const Shape& at) {
    return y.at(at) / (1 + std::exp(-y.at(at))) * y.at({at[0], half + at[1]});
  });
}

class ChosenAdapters : public OpTest {
 protected:
  /// The operands are the rows, their results without adapters, the stack and the norm's weight.
  static void check_setting(Setting setting) {
    int64_t size = 0;
    int64_t width = 0;
    for (StackedFactors& layer : setting.layers) {
      layer.a_start =
          std::exchange(size, size + adapter_count * setting.rank * whole_packs(setting.depth));
      layer.b_start = std::exchange(size, size + adapter_count * setting.rank * layer.output_count);
      width += layer.output_count;
    }
    std::mt19937 random(setting.row_count);
    std::vector<int32_t> choices(setting.row_count, 2);
    for (int32_t& choice : std::span(choices).subspan(1))
      choice = static_cast<int32_t>(random() % (adapter_count + 1));
    const int64_t tile_count = most_adapter_tiles(setting.row_count, adapter_count);
    const double bound = 1 / std::pow(setting.depth * setting.rank / 27, 0.25);
    check({.operands = {{{setting.row_count, setting.depth}},
                        {{setting.row_count, width}},
                        {{size}, -bound, bound},
                        weight({setting.depth}, 0.5, 1.5)},
           .op =
               [&](const Tensors& x) {
                 const Tensor tiles =
                     Tensor::from_ids(x[0].device(), {tile_count, adapter_tile_words},
                                      adapter_tiles(choices, tile_count));
                 return project_adapted_rows(
                     x[0], {x[2], setting.rank}, setting.layers, tiles,
                     {setting.has_norm ? x[3] : Tensor(), epsilon, setting.is_gated, setting.scale},
                     [&] { return x[1]; });
               },
           .reference = [&](const Arrays& x) { return reference(setting, choices, x); },
           .has_gradient = false,
           .small_binding_bytes = 4 << 20});
  }
};
INSTANTIATE_ON_DEVICES(ChosenAdapters);

TEST_P(ChosenAdapters, ChangeEachRowByItsOwn) {
  check_setting({1, 64, 16, {{24, true}}});
  check_setting({19, 45, 32, {{300, true}, {7, false}, {33, true}, {5, true}}, true, false, 0.5F});
  check_setting({3, 17000, 16, {{9, true}}, true});
}

TEST_P(ChosenAdapters, GateWhatTheyHaveChanged) {
  check_setting({13, 2056, 16, {{270, true}, {270, true}}, true, true});
  check_setting({9, 40, 16, {{21, false}, {21, true}}, false, true});
  check_setting({9, 40, 32, {{42, true}}, true, true});
}

TEST(AdapterTiles, HoldEveryRowOnceWithinTheirBound) {
  std::mt19937 random(1);
  for (int trial = 0; trial < 500; ++trial) {
    const auto count = static_cast<int32_t>(1 + random() % 9);
    std::vector<int32_t> choices(1 + random() % 50);
    for (int32_t& choice : choices) choice = static_cast<int32_t>(random() % (count + 1));
    const std::vector<int32_t> words =
        adapter_tiles(choices, most_adapter_tiles(std::ssize(choices), count));
    std::vector<int32_t> found(choices.size(), -1);
    for (size_t first = 0; first < words.size(); first += adapter_tile_words) {
      for (int32_t i = 0; i < words[first + 1]; ++i)
        ASSERT_EQ(std::exchange(found[words[first + 2 + i]], words[first]), -1);
    }
    ASSERT_EQ(found, choices);
  }
}

}  // namespace
}  // namespace ingot::testing
