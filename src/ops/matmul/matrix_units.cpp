#include "ops/matmul/matrix_units.h"

#include <fmt/format.h>

#include <map>

#include "core/runtime.h"
#include "core/terminal.h"
#include "ingot/tensor.h"
#include "ops/matmul/multiply.h"
#include "ops/shared/launch.h"

namespace ingot {
namespace {

/// Of small whole numbers, so that every sum is exact.
bool multiplies_rightly(const Device& device, DType dtype) {
  constexpr int64_t edge = 128;
  std::vector<float> values(2 * edge * edge);
  for (size_t i = 0; i < values.size(); ++i) values[i] = static_cast<float>(i * i % 251) - 125;
  const View operands = Tensor::from_floats(device, {2, edge, edge}, values, dtype).view();
  const Tensor product =
      Tensor::from_floats(device, {1, edge, edge}, std::vector<float>(edge * edge));
  launch_whole(device, plan_cooperative({.a = operands.slice(0, {0, 1}),
                                         .b = operands.slice(0, {1, 2}),
                                         .c = product.view()}));

  std::vector<float> expected(edge * edge);
  for (int64_t i = 0; i < edge * edge; ++i) {
    for (int64_t depth = 0; depth < edge; ++depth) {
      expected[i] += values[i / edge * edge + depth] * values[(edge + i % edge) * edge + depth];
    }
  }
  return product.to_floats() == expected;
}

class SelfCheck {
 public:
  explicit SelfCheck(Backend& backend) : backend_(backend) {}

  bool passes(DType dtype) {
    if (const auto known = results_.find(dtype); known != results_.end()) return known->second;
    // A runtime of its own, as the device's may be in the middle of a capture.
    const std::shared_ptr<Backend> borrowed(std::shared_ptr<void>(), &backend_);
    const Device device(std::make_shared<Runtime>(borrowed, DeviceOptions{}));
    const bool is_right = results_[dtype] = multiplies_rightly(device, dtype);
    if (!is_right) {
      warn(
          "the driver of {} multiplies {} cooperative matrices wrongly, so slower "
          "kernels are used. A newer driver may mend that.",
          device.info().hardware, to_string(dtype));
    }
    return is_right;
  }

 private:
  Backend& backend_;
  std::map<DType, bool> results_;
};

}  // namespace

MatrixShape matrix_shape(const DeviceInfo& device, DType dtype) {
  if (size_of(dtype) != 2) return {};
  const int tile = dtype == DType::bf16 ? device.bf16_matrix_tile : device.f16_matrix_tile;
  const MatrixShape shape = device.matrix_width == 0
                                ? MatrixShape{tile, tile, tile}
                                : MatrixShape{tile, device.matrix_width, device.matrix_depth};
  const bool is_usual = shape == MatrixShape{16, 16, 16} && device.subgroup_size == 32 &&
                        device.shared_memory_bytes >= 32 << 10;
  // Intel's two, and lavapipe's, with which these kernels are tested where there is no GPU.
  const bool is_short = shape == MatrixShape{8, 16, 16} || shape == MatrixShape{8, 8, 16} ||
                        shape == MatrixShape{8, 8, 8};
  return is_usual || (is_short && device.subgroup_size == shape.width && dtype == DType::f16)
             ? shape
             : MatrixShape{};
}

bool has_matrix_units(const Device& device, DType dtype) {
  return matrix_shape(device.info(), dtype).height != 0 &&
         device.runtime().attachment<SelfCheck>().passes(dtype);
}

int cooperative_tile(const Device& device, DType dtype) {
  const bool is_cubic = device.info().matrix_width == 0;
  return is_cubic && has_matrix_units(device, dtype) ? matrix_shape(device.info(), dtype).height
                                                     : 0;
}

}  // namespace ingot
