#include "device_check.h"

#include <cmath>
#include <functional>
#include <random>

#include "ingot/attention.h"
#include "ingot/error.h"
#include "ingot/gated.h"
#include "ingot/ops.h"
#include "ops/matmul/grouped.h"

namespace ingot::cli {
namespace {

using Tensors = std::vector<Tensor>;

struct Trial {
  const char* name;
  std::vector<Shape> operands;
  std::function<Tensor(const Tensors&)> op;
};

Tensor ids_beside(const Tensor& x, const std::vector<int32_t>& ids) {
  return Tensor::from_ids(x.device(), {std::ssize(ids)}, ids);
}

/// Their sizes leave ragged tiles.
std::vector<Trial> trials() {
  const Shape keys{1, 70, 1, 64};
  return {
      {"product", {{150, 200}, {136, 200}}, [](const Tensors& x) { return linear(x[0], x[1]); }},
      {"one row's product",
       {{1, 520}, {72, 520}},
       [](const Tensors& x) { return linear(x[0], x[1]); }},
      {"experts",
       {{150, 64}, {3, 72, 64}},
       [](const Tensors& x) {
         return grouped_linear(x[0], x[1], ids_beside(x[0], {0, 9, 9, 150}));
       }},
      {"attention",
       {{1, 70, 2, 64}, keys, keys},
       [](const Tensors& x) { return attention(x[0], x[1], x[2], {.causal = true}); }},
      {"norm", {{9, 1000}, {1000}}, [](const Tensors& x) { return layer_norm(x[0], x[1]); }},
      {"softmax", {{9, 1000}}, [](const Tensors& x) { return log_softmax(x[0]); }},
      {"activations",
       {{9, 99}, {9, 99}},
       [](const Tensors& x) { return swiglu(x[0], gelu(x[1])); }},
      {"embedding",
       {{40, 72}},
       [](const Tensors& x) { return embedding(x[0], ids_beside(x[0], {3, 39, 3})); }},
      {"loss",
       {{3, 5001}},
       [](const Tensors& x) { return cross_entropy(x[0], ids_beside(x[0], {0, 77, 5000})); }},
  };
}

/// The result and each gradient. Every type holds the operands exactly.
std::vector<std::vector<float>> results_of(const Trial& trial, const Device& device, DType dtype) {
  std::mt19937 dice(1);
  const auto draw = [&](const Shape& shape, DType type) {
    std::vector<float> values(element_count(shape));
    for (float& value : values) value = static_cast<float>(dice() % 128) / 64 - 1;
    return Tensor::from_floats(device, shape, values, type);
  };
  Tensors operands;
  for (const Shape& shape : trial.operands) operands.push_back(draw(shape, dtype).require_grad());
  const Tensor y = trial.op(operands);
  sum(y * draw(y.shape(), DType::f32)).backward();
  std::vector<std::vector<float>> results{y.to_floats()};
  for (const Tensor& operand : operands) results.push_back(operand.grad().to_floats());
  return results;
}

double relative_error(const std::vector<float>& actual, const std::vector<float>& expected) {
  double gaps = 0;
  double sizes = 0;
  for (size_t i = 0; i < actual.size(); ++i) {
    gaps += std::pow(actual[i] - expected[i], 2);
    sizes += std::pow(expected[i], 2);
  }
  return std::isnan(gaps) ? INFINITY : std::sqrt(gaps / sizes);
}

}  // namespace

std::vector<Finding> check_device(const Device& device) {
  const Device cpu = Device::open("cpu");
  std::vector<Finding> findings;
  for (const Trial& trial : trials()) {
    const auto expected = results_of(trial, cpu, DType::f32);
    // A few roundings to 16 bits, or in f32 the sums of some hundred terms.
    for (const auto& [dtype, limit] :
         {std::pair{DType::f32, 1e-5}, {DType::bf16, 0x1p-6}, {DType::f16, 0x1p-9}}) {
      if (!device.info().supports(dtype)) continue;
      Finding& finding = findings.emplace_back(Finding{trial.name, dtype, 0, limit});
      try {
        for (size_t i = 0; const auto& actual : results_of(trial, device, dtype))
          finding.error = std::max(finding.error, relative_error(actual, expected[i++]));
      } catch (const Error& error) {
        finding.failure = error.what();
      }
    }
  }
  return findings;
}

}  // namespace ingot::cli
