#include "model/elsewhere.h"

#include "core/runtime.h"
#include "core/view.h"
#include "ingot/ops.h"
#include "model/host_tensor.h"

namespace ingot {
namespace {

/// A contiguous tensor whose memory a graph may use again afterwards.
struct Parcel {
  Binding binding;
  Shape shape;
};

HostTensor in_type(HostTensor tensor, DType dtype) {
  if (tensor.dtype == dtype) return tensor;
  return convert(tensor.stored(), dtype);
}

/// All are on their way before the first is waited for.
std::vector<Tensor> carry(Backend& from, std::span<const Parcel> parcels, const Device& to) {
  std::vector<Reading> readings(parcels.size());
  for (size_t i = 0; i < parcels.size(); ++i) {
    if (const Binding& it = parcels[i].binding; it.present() && it.size_bytes > 0)
      readings[i] = from.start_reading(it.buffer(), it.offset_bytes, it.size_bytes);
  }
  std::vector<Tensor> copies(parcels.size());
  for (size_t i = 0; i < parcels.size(); ++i) {
    const auto& [binding, shape] = parcels[i];
    if (!binding.present()) continue;
    HostTensor values{binding.dtype, shape, readings[i] ? readings[i]() : std::vector<std::byte>()};
    const DType dtype =
        is_floating(values.dtype) ? dtype_elsewhere(to.info(), values.dtype) : values.dtype;
    copies[i] = Tensor::from_bytes(to, shape, dtype, in_type(std::move(values), dtype).bytes);
  }
  return copies;
}

}  // namespace

DType dtype_elsewhere(const DeviceInfo& device, DType dtype) {
  return !device.is_host && device.supports(dtype) ? dtype : DType::f32;
}

Tensor compute_on(const Device& device, const std::vector<Tensor>& inputs, WorkElsewhere work) {
  Launch launch{.name = "compute_elsewhere", .is_interlude = true};
  std::vector<Tensor> packed;  // Keeps their memory from the result.
  std::vector<Parcel> parcels(inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!inputs[i].defined()) continue;
    parcels[i] = {packed.emplace_back(contiguous(inputs[i])).view().binding(), inputs[i].shape()};
    launch.arguments.push_back({.kind = Argument::Kind::input, .binding = parcels[i].binding});
  }
  const Tensor& first = inputs.front();
  Tensor result = Tensor::empty(first.device(), first.shape(), first.dtype());
  const Binding landing = result.view().binding();
  launch.arguments.push_back({.kind = Argument::Kind::output, .binding = landing});
  launch.call = [device, parcels, landing, work = std::move(work)](Backend& home) {
    const std::vector<Tensor> copies = carry(home, parcels, device);
    home.write(landing.buffer(), landing.offset_bytes,
               in_type(HostTensor::read(work(copies)), landing.dtype).bytes);
  };

  Runtime& runtime = first.device().runtime();
  runtime.is_capturing() ? runtime.submit(std::move(launch)) : launch.call(runtime.backend());
  return result;
}

}  // namespace ingot
