// Checks an op against its f64 reference in every type that a device stores: with its fastest
// kernels, with the portable ones, under WebGPU's default limits, and with bindings so small that
// the work is split. Outputs start as NaN and end in guard bytes. Gradients are checked against
// finite differences of the reference.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "array.h"
#include "ingot/ops.h"
#include "support/devices.h"

namespace ingot::testing {

/// Filled with seeded values, uniform from `low` up to `high`.
struct Operand {
  enum class Kind : uint8_t {
    activation,  ///< In the type under test.
    weight,      ///< In f32.
    ids,
  };

  Shape shape;
  double low = -1;
  double high = 1;
  Kind kind = Kind::activation;
};

inline Operand weight(Shape shape, double low = -1, double high = 1) {
  return {std::move(shape), low, high, Operand::Kind::weight};
}
inline Operand ids(Shape shape, double low, double high) {
  return {std::move(shape), low, high, Operand::Kind::ids};
}

using Tensors = std::vector<Tensor>;

struct Case {
  std::vector<Operand> operands;
  std::function<Tensor(const Tensors&)> op;
  std::function<Array(const Arrays&)> reference;
  bool has_gradient = true;
  /// Errors are measured against the typical size of a result, or this where terms cancel.
  double least_scale = 0;
  /// Caps that size, where a few large results would otherwise hide errors in the rest.
  double most_scale = 1e30;
  size_t small_binding_bytes = 80 << 10;
  /// Of ops in a chain. Each rounds to 16 bits, and those errors add up as a random walk.
  int op_count = 1;
};

class OpTest : public DeviceTest {
 protected:
  static void check(const Case& tested);

  /// For tests of single values: every type that the device stores.
  static std::vector<DType> dtypes();
  static Tensor floats(Shape shape, const std::vector<float>& values, DType dtype = DType::f32) {
    return Tensor::from_floats(checked_device(), std::move(shape), values, dtype);
  }
  static Tensor integers(Shape shape, const std::vector<int32_t>& values) {
    return Tensor::from_ids(checked_device(), std::move(shape), values);
  }
  static Device checked_device() { return device({.check_memory = true}); }

  void TearDown() override { checked_device().synchronize(); }
};

}  // namespace ingot::testing
