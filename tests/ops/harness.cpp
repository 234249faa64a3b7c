#include "harness.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>

#include "core/dtype.h"

namespace ingot::testing {
namespace {

// Each probe evaluates the reference twice.
constexpr int probes_per_operand = 2;
constexpr double probe_step = 1e-6;

/// A 16-bit result may round a few times on its way. An f32 one is a long sum, or comes from a
/// GPU's exp, which Vulkan allows 3 + 2|x| units in the last place.
double tolerance_of(DType dtype) {
  if (dtype == DType::f32) return 128 * 0x1p-24;
  return 4 * (dtype == DType::bf16 ? 0x1p-8 : 0x1p-11);
}

double dot(const std::vector<double>& a, const std::vector<double>& b) {
  return std::inner_product(a.begin(), a.end(), b.begin(), 0.0);
}

double typical_size(const Array& x) {
  return std::sqrt(dot(x.values, x.values) / static_cast<double>(std::max<int64_t>(x.size(), 1)));
}

/// Its values are exact in `dtype`.
Array draw(const Operand& operand, DType dtype, std::mt19937& random) {
  std::uniform_real_distribution<double> uniform(operand.low, operand.high);
  return map(Array(operand.shape), [&](double) -> double {
    if (operand.kind == Operand::Kind::ids) return std::floor(uniform(random));
    auto value = static_cast<float>(uniform(random));
    std::array<std::byte, sizeof value> stored{};
    narrow(dtype, &value, stored.data(), 1);
    widen(dtype, stored.data(), &value, 1);
    return value;
  });
}

Tensor upload(const Device& device, const Array& x, DType dtype) {
  if (dtype == DType::i32) {
    return Tensor::from_ids(device, x.shape,
                            std::vector<int32_t>(x.values.begin(), x.values.end()));
  }
  return Tensor::from_floats(device, x.shape, std::vector<float>(x.values.begin(), x.values.end()),
                             dtype);
}

Array download(const Tensor& x) {
  Array result(x.shape());
  std::ranges::copy(x.to_floats(), result.values.begin());
  return result;
}

void expect_close(const Array& actual, const Array& expected, DType dtype, const Case& tested) {
  ASSERT_EQ(actual.shape, expected.shape);
  const double scale = std::clamp(typical_size(expected), tested.least_scale, tested.most_scale);
  const double tolerance =
      tolerance_of(dtype) * (dtype == DType::f32 ? 1 : std::sqrt(tested.op_count));
  for (int64_t i = 0; i < expected.size(); ++i) {
    // f16 has nothing between multiples of 2^-24, however small the value.
    const double allowed = std::max(tolerance * (scale + std::abs(expected.values[i])),
                                    dtype == DType::f16 ? 0x1p-24 : 0);
    ASSERT_NEAR(actual.values[i], expected.values[i], allowed) << "element " << i;
  }
}

/// One case with its inputs drawn for one type.
class Trial {
 public:
  Trial(const Case& tested, DType dtype) : case_(tested), dtype_(dtype) {
    for (const Operand& operand : tested.operands) inputs_.push_back(draw(operand, dtype, random_));
    expected_.output = tested.reference(inputs_);
    upstream_ = draw({expected_.output.shape, -0.5, 1}, dtype, random_);
    if (!tested.has_gradient) return;
    // Finite differences can afford only a few directions. They vouch for the CPU's gradients in
    // f32, which then check every element on every device.
    expected_.gradients = run(shared_device("cpu"), DType::f32).gradients;
    for (size_t i = 0; i < inputs_.size(); ++i) {
      for (int probe = 0; is_differentiable(i) && probe < probes_per_operand; ++probe) {
        check_direction(i);
      }
    }
  }

  void check_on(const Device& device) const {
    const Results actual = run(device, dtype_);
    expect_close(actual.output, expected_.output, dtype_, case_);
    for (size_t i = 0; i < actual.gradients.size(); ++i) {
      SCOPED_TRACE("the gradient of operand " + std::to_string(i));
      expect_close(actual.gradients[i], expected_.gradients[i], dtype_, case_);
    }
    device.synchronize();
  }

 private:
  struct Results {
    Array output{{0}};
    Arrays gradients;
  };

  bool is_differentiable(size_t index) const {
    return case_.has_gradient && case_.operands[index].kind != Operand::Kind::ids;
  }

  Results run(const Device& device, DType dtype) const {
    Tensors operands;
    for (size_t i = 0; i < inputs_.size(); ++i) {
      const std::array types{dtype, DType::f32, DType::i32};
      const DType type = types.at(static_cast<size_t>(case_.operands[i].kind));
      operands.push_back(upload(device, inputs_[i], type).require_grad(is_differentiable(i)));
    }
    const Tensor output = case_.op(operands);
    Results results{download(output)};
    if (!case_.has_gradient || output.shape() != upstream_.shape) return results;

    sum(cast(output, DType::f32) * upload(device, upstream_, DType::f32)).backward();
    for (const Tensor& operand : operands) {
      results.gradients.push_back(operand.requires_grad() ? download(operand.grad()) : Array({0}));
      if (operand.requires_grad()) {
        EXPECT_EQ(operand.grad().dtype(), operand.dtype());
      }
    }
    return results;
  }

  void check_direction(size_t index) {
    const Array direction = draw({inputs_[index].shape}, DType::f32, random_);
    const auto moved_by = [&](double step) {
      Arrays moved = inputs_;
      for (int64_t i = 0; i < direction.size(); ++i) {
        moved[index].values[i] += step * direction.values[i];
      }
      return case_.reference(moved).values;
    };
    std::vector<double> change = moved_by(probe_step);
    std::ranges::transform(change, moved_by(-probe_step), change.begin(), std::minus{});
    const Array& gradient = expected_.gradients.at(index);
    const double scale =
        std::max(typical_size(gradient), case_.least_scale) * std::sqrt(gradient.size());
    EXPECT_NEAR(dot(gradient.values, direction.values),
                dot(change, upstream_.values) / (2 * probe_step), tolerance_of(DType::f32) * scale)
        << "finite differences of operand " << index;
  }

  const Case& case_;
  DType dtype_;
  std::mt19937 random_{1};
  Arrays inputs_;
  Array upstream_{{0}};
  Results expected_;
};

}  // namespace

std::vector<DType> OpTest::dtypes() {
  std::vector all{DType::f32, DType::bf16, DType::f16};
  std::erase_if(all, [](DType dtype) { return !checked_device().info().supports(dtype); });
  return all;
}

void OpTest::check(const Case& tested) {
  std::string shapes = "operands of";
  for (const Operand& operand : tested.operands) shapes += " " + to_string(operand.shape);
  const std::vector<std::pair<const char*, DeviceOptions>> settings{
      {"fastest kernels", {.check_memory = true}},
      {"portable kernels", {.portable_only = true, .check_memory = true}},
      {"Turing's kernels", {.check_memory = true, .max_cuda_capability = 75}},
      {"default limits", {.default_limits = true, .check_memory = true}},
      {"small bindings", {.max_binding_bytes = tested.small_binding_bytes, .check_memory = true}}};

  const DeviceInfo info = checked_device().info();
  const auto changes_anything = [&](const DeviceOptions& options, DType dtype) {
    if (options.default_limits) return !info.is_host;
    if (options.max_cuda_capability != 0) return info.cuda_capability > options.max_cuda_capability;
    const bool has_matrix_units =
        size_of(dtype) == 2 && info.f16_matrix_tile + info.bf16_matrix_tile > 0;
    return !options.portable_only || has_matrix_units || info.cuda_capability > 0;
  };

  for (const DType dtype : dtypes()) {
    SCOPED_TRACE(shapes + " in " + std::string(to_string(dtype)));
    const Trial trial(tested, dtype);
    for (const auto& [name, options] : settings) {
      SCOPED_TRACE(name);
      if (!changes_anything(options, dtype) || !device(options).info().supports(dtype)) continue;
      trial.check_on(device(options));
      if (HasFailure()) return;
    }
  }
}

}  // namespace ingot::testing
