#include <cmath>

#include "harness.h"
#include "row_shapes.h"

namespace ingot::testing {
namespace {

constexpr float epsilon = 1e-3F;

/// Each run as long as the weight is normalised on its own. The bias may be empty.
Array normalised(Array x, const Array& weight, const Array& bias, bool centered) {
  const Shape shape = std::exchange(x.shape, {x.size() / weight.size(), weight.size()});
  Array result = map_rows(x, [&](std::span<double> row, int64_t) {
    const auto width = static_cast<double>(row.size());
    double mean = 0;
    double variance = 0;
    for (const double value : row) mean += centered ? value / width : 0;
    for (const double value : row) variance += (value - mean) * (value - mean) / width;
    for (size_t i = 0; i < row.size(); ++i) {
      row[i] = (row[i] - mean) / std::sqrt(variance + epsilon) * weight.values[i] +
               (bias.size() > 0 ? bias.values[i] : 0);
    }
  });
  result.shape = shape;
  return result;
}

class Norm : public OpTest {};
INSTANTIATE_ON_DEVICES(Norm);

TEST_P(Norm, LayerNormOfEveryWidth) {
  std::vector shapes = held_shapes;
  // More rows than the backward pass has groups, both where it holds a row and where it cannot.
  shapes.insert(shapes.end(), {{900, 1032}, {14, 8200}});
  for (const Shape& shape : shapes) {
    check({.operands = {{shape, 1, 5}, weight({shape.back()}), weight({shape.back()})},
           .op = [](const Tensors& x) { return layer_norm(x[0], x[1], x[2], epsilon); },
           .reference = [](const Arrays& x) { return normalised(x[0], x[1], x[2], true); },
           .least_scale = shape.back() == 1 ? 1.0 : 0.0,
           .small_binding_bytes = binding_for(shape)});
  }
}

TEST_P(Norm, RmsNormOfEveryWidth) {
  for (const Shape& shape : held_shapes) {
    check({.operands = {{shape, -2, 3}, weight({shape.back()})},
           .op = [](const Tensors& x) { return rms_norm(x[0], x[1], epsilon); },
           .reference = [](const Arrays& x) { return normalised(x[0], x[1], Array({0}), false); },
           .least_scale = shape.back() == 1 ? 1.0 : 0.0,
           .small_binding_bytes = binding_for(shape)});
  }
}

TEST_P(Norm, HeadsOfAPackedProjectionShareOneWeight) {
  for (const int64_t size : {5, 64}) {
    check({.operands = {{{37, 9 * size}, -2, 3}, weight({size})},
           .op =
               [&](const Tensors& x) {
                 return rms_norm(slice(x[0], 1, 3 * size, 6 * size), x[1], epsilon);
               },
           .reference =
               [&](const Arrays& x) {
                 const Array keys = tabulate(
                     {37, 3 * size}, [&](auto& i) { return x[0].at({i[0], i[1] + 3 * size}); });
                 return normalised(keys, x[1], Array({0}), false);
               }});
  }
}

TEST_P(Norm, AResidualIsAddedAndBothResultsHaveGradients) {
  for (const bool centered : {false, true}) {
    for (const Shape& shape : {Shape{7, 37}, {33, 768}, {2, 8200}}) {
      check(
          {.operands = {{shape}, {shape}, weight({shape[1]})},
           .op =
               [&](const Tensors& x) {
                 const auto [sum, result] = centered ? add_layer_norm(x[0], x[1], x[2], {}, epsilon)
                                                     : add_rms_norm(x[0], x[1], x[2], epsilon);
                 return concatenate({sum, result}, 0);
               },
           .reference =
               [&](const Arrays& x) {
                 Array both = tabulate(shape, [&](auto& i) { return x[0].at(i) + x[1].at(i); });
                 const Array result = normalised(both, x[2], Array({0}), centered);
                 both.values.insert(both.values.end(), result.values.begin(), result.values.end());
                 both.shape[0] *= 2;
                 return both;
               },
           .small_binding_bytes = binding_for(shape)});
    }
  }
}

TEST_P(Norm, ALargeMeanCostsNoPrecision) {
  std::vector<float> values(1000);
  for (size_t i = 0; i < values.size(); ++i) values[i] = i % 2 == 0 ? 10001 : 9999;
  const std::vector<float> result =
      layer_norm(floats({1000}, values), full(checked_device(), {1000}, 1)).to_floats();
  // The mean itself is known to a unit in its last place, which is 2^-10.
  for (size_t i = 0; i < values.size(); ++i) ASSERT_NEAR(result[i], values[i] - 10000, 0x1p-9);
}

}  // namespace
}  // namespace ingot::testing
