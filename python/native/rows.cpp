#include "ingot/rows.h"

#include <nanobind/ndarray.h>

#include <map>

#include "bindings.h"
#include "ingot/error.h"

namespace ingot::python {
namespace {

// Neither is ever a converted copy, as neither constrains the type or the layout.
using Input = nb::ndarray<nb::ro>;
using Output = nb::ndarray<>;

DType dtype_of(nb::dlpack::dtype type) {
  using enum nb::dlpack::dtype_code;
  const auto is = [&](nb::dlpack::dtype_code code, int bits) {
    return type.code == static_cast<uint8_t>(code) && type.bits == bits && type.lanes == 1;
  };
  if (is(Float, 32)) return DType::f32;
  if (is(Float, 16)) return DType::f16;
  if (is(Bfloat, 16)) return DType::bf16;
  if (is(Int, 32)) return DType::i32;
  if (is(Bool, 8) || is(UInt, 8)) return DType::u8;
  throw Error("arrays must be float32, float16 or bfloat16, targets int32, and masks may be bool");
}

/// Python's lock, which the row kernels keep, gives each device one thread at a time.
const Device& device_of(int type, int index) {
  // Never destroyed: at exit, CUDA may be gone first.
  static auto& devices = *new std::map<std::string, Device>;
  if (type != nb::device::cpu::value && type != nb::device::cuda::value) {
    throw Error("arrays must be on the CPU or on CUDA");
  }
  const std::string name = type == nb::device::cpu::value ? "cpu" : "cuda:" + std::to_string(index);
  if (!devices.contains(name)) devices.emplace(name, Device::open(name));
  return devices.at(name);
}

template <typename Array>
Tensor borrow(const Array& array) {
  if (!array.is_valid()) return {};
  return Tensor::borrow(device_of(array.device_type(), array.device_id()),
                        const_cast<void*>(static_cast<const void*>(array.data())),
                        {array.shape_ptr(), array.shape_ptr() + array.ndim()},
                        dtype_of(array.dtype()),
                        {array.stride_ptr(), array.stride_ptr() + array.ndim()});
}

class OnStream {
 public:
  OnStream(const Input& array, uintptr_t stream) {
    const Device& device = device_of(array.device_type(), array.device_id());
    // NOLINTNEXTLINE(performance-no-int-to-ptr): Python knows a stream as a number.
    if (!device.info().is_host) stream_.emplace(device, reinterpret_cast<void*>(stream));
  }

 private:
  std::optional<OnCudaStream> stream_;
};

void softmax(const Input& x, const Output& y, bool log, float scale, const Input& mask, bool causal,
             uintptr_t stream) {
  const OnStream queue(x, stream);
  (log ? rows::log_softmax : rows::softmax)(
      borrow(x), borrow(y), {.scale = scale, .mask = borrow(mask), .causal = causal});
}

void softmax_backward(const Input& y, const Input& dy, const Output& dx, bool log, float scale,
                      uintptr_t stream) {
  const OnStream queue(y, stream);
  (log ? rows::log_softmax_backward : rows::softmax_backward)(borrow(y), borrow(dy), borrow(dx),
                                                              scale);
}

void cross_entropy(const Input& logits, const Input& targets, const Output& scores,
                   int32_t ignore_index, float label_smoothing, uintptr_t stream) {
  const OnStream queue(logits, stream);
  rows::cross_entropy(borrow(logits), borrow(targets), borrow(scores),
                      {.ignore_index = ignore_index, .label_smoothing = label_smoothing});
}

void cross_entropy_backward(const Input& logits, const Input& targets, const Input& scores,
                            const Input& loss_gradients, const Output& gradients,
                            int32_t ignore_index, float label_smoothing, uintptr_t stream) {
  const OnStream queue(logits, stream);
  rows::cross_entropy_backward(borrow(logits), borrow(targets), borrow(scores),
                               borrow(loss_gradients), borrow(gradients),
                               {.ignore_index = ignore_index, .label_smoothing = label_smoothing});
}

void norm(const Input& x, const Input& weight, const Output& y, bool centered, const Input& bias,
          float epsilon, const Output& statistics, uintptr_t stream) {
  const OnStream queue(x, stream);
  (centered ? rows::layer_norm : rows::rms_norm)({.x = borrow(x),
                                                  .weight = borrow(weight),
                                                  .bias = borrow(bias),
                                                  .epsilon = epsilon,
                                                  .y = borrow(y),
                                                  .statistics = borrow(statistics)});
}

void norm_backward(const Input& x, const Input& weight, const Input& statistics, const Input& dy,
                   const Output& dx, bool centered, const Output& dweight, const Output& dbias,
                   const Output& workspace, uintptr_t stream) {
  const OnStream queue(x, stream);
  (centered ? rows::layer_norm_backward
            : rows::rms_norm_backward)({.x = borrow(x),
                                        .weight = borrow(weight),
                                        .statistics = borrow(statistics),
                                        .dy = borrow(dy),
                                        .dx = borrow(dx),
                                        .dweight = borrow(dweight),
                                        .dbias = borrow(dbias),
                                        .workspace = borrow(workspace)});
}

int64_t norm_workspace_size(const Input& weight) {
  const Tensor borrowed = borrow(weight);
  return rows::norm_workspace_size(borrowed.device(), borrowed.element_count());
}

}  // namespace

void bind_rows(nb::module_& module) {
  using namespace nb::literals;
  const nb::object none = nb::none();
  module.def("softmax", softmax, "x"_a, "y"_a, nb::kw_only(), "log"_a = false, "scale"_a = 1.0,
             "mask"_a = none, "causal"_a = false, "stream"_a = 0);
  module.def("softmax_backward", softmax_backward, "y"_a, "dy"_a, "dx"_a, nb::kw_only(),
             "log"_a = false, "scale"_a = 1.0, "stream"_a = 0);
  module.def("cross_entropy", cross_entropy, "logits"_a, "targets"_a, "scores"_a, nb::kw_only(),
             "ignore_index"_a = ignored_target, "label_smoothing"_a = 0.0, "stream"_a = 0);
  module.def("cross_entropy_backward", cross_entropy_backward, "logits"_a, "targets"_a, "scores"_a,
             "loss_gradients"_a, "gradients"_a, nb::kw_only(), "ignore_index"_a = ignored_target,
             "label_smoothing"_a = 0.0, "stream"_a = 0);
  module.def("norm", norm, "x"_a, "weight"_a, "y"_a, nb::kw_only(), "centered"_a, "bias"_a = none,
             "epsilon"_a = 1e-5, "statistics"_a = none, "stream"_a = 0);
  module.def("norm_backward", norm_backward, "x"_a, "weight"_a, "statistics"_a, "dy"_a, "dx"_a,
             nb::kw_only(), "centered"_a, "dweight"_a = none, "dbias"_a = none,
             "workspace"_a = none, "stream"_a = 0);
  module.def("norm_workspace_size", norm_workspace_size, "weight"_a);
}

}  // namespace ingot::python
