#include <gmock/gmock.h>

#include <algorithm>
#include <numeric>

#include "harness.h"

namespace ingot::testing {
namespace {

using Values = std::vector<double>;

double total_of(const Values& values) { return std::reduce(values.begin(), values.end()); }
double mean_of(const Values& values) {
  return total_of(values) / static_cast<double>(values.size());
}
double largest_of(const Values& values) { return std::ranges::max(values); }

class Reduce : public OpTest {
 protected:
  static void check_middle(Tensor (*op)(const Tensor&, int, bool), double (*reduce)(const Values&),
                           const std::vector<Shape>& shapes, bool has_gradient = true) {
    for (const Shape& shape : shapes) {
      check({.operands = {{shape, -0.5, 1}},
             .op = [&](const Tensors& x) { return op(x[0], 1, false); },
             .reference =
                 [&](const Arrays& x) {
                   return tabulate({shape[0], shape[2]}, [&](auto& i) {
                     return reduce(tabulate({shape[1]}, [&](auto& j) {
                                     return x[0].at({i[0], j[0], i[1]});
                                   }).values);
                   });
                 },
             .has_gradient = has_gradient});
    }
  }
};
INSTANTIATE_ON_DEVICES(Reduce);

const std::vector<Shape> awkward_shapes{
    {3, 1, 1}, {70, 33, 1}, {2, 40001, 1}, {2, 300, 131}, {1, 5, 9001}};

TEST_P(Reduce, Sum) { check_middle(sum, total_of, awkward_shapes); }
TEST_P(Reduce, Mean) { check_middle(mean, mean_of, {{70, 33, 1}, {2, 300, 131}}); }

TEST_P(Reduce, Max) {
  // Long rows of a 16-bit type have many equal maxima, where finite differences mean nothing.
  check_middle(max, largest_of, awkward_shapes, false);
  check_middle(max, largest_of, {{9, 5, 1}, {2, 4, 19}});
}

TEST_P(Reduce, OverEverything) {
  using Whole = std::pair<Tensor (*)(const Tensor&), double (*)(const Values&)>;
  for (const auto& [op, reduce] : {Whole{sum, total_of}, {mean, mean_of}, {max, largest_of}}) {
    check({.operands = {{{3, 7}, -0.5, 1}},
           .op = [&](const Tensors& x) { return op(transpose(x[0])); },
           .reference =
               [&](const Arrays& x) {
                 return tabulate({}, [&](auto&) { return reduce(x[0].values); });
               }});
  }
}

TEST_P(Reduce, EqualMaximaShareTheGradient) {
  const Tensor x = floats({5}, {2, 2, -1, 2, 2}).require_grad();
  max(x).backward();
  EXPECT_THAT(x.grad().to_floats(), ::testing::ElementsAre(0.25F, 0.25F, 0, 0.25F, 0.25F));
}

TEST_P(Reduce, NothingSumsToZero) { EXPECT_EQ(sum(floats({0, 3}, {})).item(), 0); }

TEST_P(Reduce, MeanSquaredError) {
  check({.operands = {{{9, 31}}, {{9, 31}}},
         .op = [](const Tensors& x) { return mean_squared_error(x[0], x[1]); },
         .reference =
             [](const Arrays& x) {
               const Array errors =
                   tabulate({9, 31}, [&](auto& i) { return x[0].at(i) - x[1].at(i); });
               const double result = mean_of(map(errors, [](double e) { return e * e; }).values);
               return tabulate({}, [&](auto&) { return result; });
             }});
}

}  // namespace
}  // namespace ingot::testing
