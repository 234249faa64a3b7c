#include "ingot/tensor.h"

#include <cstring>

#include "core/dtype.h"
#include "core/error.h"
#include "core/runtime.h"
#include "core/tape.h"
#include "core/view.h"

namespace ingot {
namespace {

/// Packs the elements of `view` from `dimension` inwards, and returns the end of what it wrote.
std::byte* gather(const View& view, int dimension, const std::byte* source,
                  std::byte* destination) {
  const bool is_dense_row = dimension == view.rank() - 1 && view.strides[dimension] == 1;
  if (is_dense_row || dimension == view.rank()) {
    const size_t size_bytes = size_of(view.dtype, is_dense_row ? view.shape[dimension] : 1);
    std::memcpy(destination, source, size_bytes);
    return destination + size_bytes;
  }
  for (int64_t i = 0; i < view.shape[dimension]; ++i) {
    const std::byte* part = source + size_of(view.dtype, i * view.strides[dimension]);
    destination = gather(view, dimension + 1, part, destination);
  }
  return destination;
}

void read_into(const View& view, std::span<std::byte> destination) {
  const Binding binding = view.binding();
  if (view.is_contiguous()) return view.device.runtime().read(binding, destination);
  std::vector<std::byte> stretch(binding.size_bytes);
  view.device.runtime().read(binding, stretch);
  gather(view, 0, stretch.data(), destination.data());
}

void require_ids(const Tensor& tensor) {
  if (tensor.dtype() != DType::i32) fail("expected i32 ids, got {}", to_string(tensor.dtype()));
}

}  // namespace

struct Tensor::State {
  View view;
  std::shared_ptr<TapeNode> node;
};

Tensor::Tensor(View view) : state_(std::make_shared<State>(std::move(view))) {}

Tensor Tensor::empty(const Device& device, Shape shape, DType dtype) {
  return Tensor(View::allocate(device, std::move(shape), dtype));
}

Tensor Tensor::from_floats(const Device& device, Shape shape, std::span<const float> values,
                           DType dtype) {
  Tensor tensor = empty(device, std::move(shape), dtype);
  tensor.write_floats(values);
  return tensor;
}

Tensor Tensor::from_ids(const Device& device, Shape shape, std::span<const int32_t> ids) {
  return from_bytes(device, std::move(shape), DType::i32, std::as_bytes(ids));
}

Tensor Tensor::from_bytes(const Device& device, Shape shape, DType dtype,
                          std::span<const std::byte> bytes) {
  Tensor tensor = empty(device, std::move(shape), dtype);
  tensor.write_bytes(bytes);
  return tensor;
}

Tensor Tensor::borrow(const Device& device, void* data, Shape shape, DType dtype, Shape strides) {
  return Tensor(View::borrow(device, data, std::move(shape), dtype, std::move(strides)));
}

Tensor::State& Tensor::state() const {
  if (!defined()) fail("a tensor that is needed here is absent");
  return *state_;
}

const View& Tensor::view() const { return state().view; }
std::shared_ptr<TapeNode>& Tensor::tape_node() const { return state().node; }
void Tensor::move_to(View view) const { state().view = std::move(view); }
const Device& Tensor::device() const { return view().device; }
DType Tensor::dtype() const { return view().dtype; }
const Shape& Tensor::shape() const { return view().shape; }
bool Tensor::is_contiguous() const { return view().is_contiguous(); }

int64_t Tensor::size(int dimension) const {
  return shape()[resolve_dimension("size", shape(), dimension)];
}

void Tensor::write_floats(std::span<const float> values) const {
  if (dtype() == DType::f32) return write_bytes(std::as_bytes(values));
  std::vector<std::byte> bytes(size_of(dtype(), std::ssize(values)));
  narrow(dtype(), values.data(), bytes.data(), values.size());
  write_bytes(bytes);
}

void Tensor::write_ids(std::span<const int32_t> ids) const {
  require_ids(*this);
  write_bytes(std::as_bytes(ids));
}

void Tensor::write_bytes(std::span<const std::byte> bytes) const {
  if (!is_contiguous()) fail("only a contiguous tensor can be written from the host");
  if (bytes.size() != size_of(dtype(), element_count())) {
    fail("a tensor of {} takes {} values, got {}", to_string(shape()), element_count(),
         bytes.size() / size_of(dtype()) * block_length(dtype()));
  }
  device().runtime().write(view().binding(), bytes);
}

std::vector<float> Tensor::to_floats() const {
  std::vector<float> values(element_count());
  if (dtype() == DType::f32) {
    read_into(view(), std::as_writable_bytes(std::span(values)));
  } else {
    widen(dtype(), to_bytes().data(), values.data(), values.size());
  }
  return values;
}

std::vector<int32_t> Tensor::to_ids() const {
  require_ids(*this);
  std::vector<int32_t> ids(element_count());
  read_into(view(), std::as_writable_bytes(std::span(ids)));
  return ids;
}

std::vector<std::byte> Tensor::to_bytes() const {
  std::vector<std::byte> bytes(size_of(dtype(), element_count()));
  read_into(view(), bytes);
  return bytes;
}

float Tensor::item() const {
  if (element_count() != 1) fail("item: expected one element, got {}", to_string(shape()));
  return to_floats()[0];
}

const Tensor& Tensor::require_grad(bool required) const {
  if (required && !is_floating(dtype())) {
    fail("require_grad: {} tensors have no gradient", to_string(dtype()));
  }
  if (!required) {
    tape_node() = nullptr;
  } else if (!tape_node() || !tape_node()->is_parameter) {
    tape_node() = std::make_shared<TapeNode>(TapeNode{.is_parameter = true});
  }
  return *this;
}

bool Tensor::requires_grad() const { return tape_node() != nullptr; }

Tensor Tensor::grad() const { return requires_grad() ? tape_node()->gradient : Tensor(); }

void Tensor::clear_grad() const {
  if (requires_grad()) tape_node()->gradient = {};
}

Tensor Tensor::detach() const { return Tensor(view()); }

}  // namespace ingot
