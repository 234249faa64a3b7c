#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "ingot/device.h"
#include "ingot/dtype.h"
#include "ingot/shape.h"

namespace ingot {

struct TapeNode;
struct View;

/// An array on a device. Copies of a Tensor are handles to the same array and the same gradient.
///
/// Ops queue their work and return at once; only the functions that read values wait.
class Tensor {
 public:
  /// An absent tensor, as for an optional bias. Only `defined` may be called on it.
  Tensor() = default;
  explicit Tensor(View view);

  /// The contents are unspecified.
  static Tensor empty(const Device& device, Shape shape, DType dtype = DType::f32);
  static Tensor from_floats(const Device& device, Shape shape, std::span<const float> values,
                            DType dtype = DType::f32);
  static Tensor from_ids(const Device& device, Shape shape, std::span<const int32_t> ids);
  static Tensor from_bytes(const Device& device, Shape shape, DType dtype,
                           std::span<const std::byte> bytes);

  /// The caller's own memory, with no copy: a host pointer on the CPU, a device pointer on CUDA. It
  /// must outlive the work queued on it. Strides count elements; without them it is contiguous.
  static Tensor borrow(const Device& device, void* data, Shape shape, DType dtype = DType::f32,
                       Shape strides = {});

  bool defined() const { return state_ != nullptr; }
  const Device& device() const;
  DType dtype() const;
  const Shape& shape() const;
  int rank() const { return static_cast<int>(shape().size()); }
  /// A negative `dimension` counts from the end, here and in every op.
  int64_t size(int dimension) const;
  int64_t element_count() const { return ingot::element_count(shape()); }
  bool is_contiguous() const;

  /// Overwrite a contiguous tensor, in order with queued work. This is how a graph gets its inputs.
  void write_floats(std::span<const float> values) const;
  void write_ids(std::span<const int32_t> ids) const;
  void write_bytes(std::span<const std::byte> bytes) const;

  /// The values in row-major order.
  std::vector<float> to_floats() const;
  std::vector<int32_t> to_ids() const;
  std::vector<std::byte> to_bytes() const;
  /// The only value of a one-element tensor.
  float item() const;

  /// Makes this a parameter: `backward` will leave a gradient in it.
  const Tensor& require_grad(bool required = true) const;
  bool requires_grad() const;
  /// Absent before `backward`, and after `clear_grad` or an optimizer's step.
  Tensor grad() const;
  void clear_grad() const;
  /// Adds the gradient of this one-element tensor to every parameter that it depends on, and frees
  /// the tape behind it.
  void backward() const;
  /// The same values, cut off from the tape.
  Tensor detach() const;

  /// For the authors of ops.
  const View& view() const;
  std::shared_ptr<TapeNode>& tape_node() const;
  /// Points every handle to `view`, which holds the same values.
  void move_to(View view) const;

 private:
  struct State;
  State& state() const;

  std::shared_ptr<State> state_;
};

struct NamedTensor {
  std::string name;
  Tensor tensor;
};

}  // namespace ingot
