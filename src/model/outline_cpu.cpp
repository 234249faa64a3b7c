#include "model/outline.h"

#include "model/decoder.h"
#include "model/stored_model.h"

namespace ingot {

ModelOutline outline_of(const ModelConfig& config,
                        const std::function<DType(const ParameterInfo&)>& dtype_of) {
  ModelOutline outline{config};
  const Tensor scalar = zeros(Device::open("cpu", {.threads = 1}), {});
  const Decoder hollow(
      blueprint_of(config), ParameterSource([&](const ParameterInfo& info) {
        outline.parameters.push_back({info.name, dtype_of(info), info.shape, info.role});
        return broadcast_to(scalar, info.shape);
      }));
  outline.states = hollow.states();
  return outline;
}

ModelOutline load_outline(const ModelSource& source) {
  StoredModel stored(source);
  return take_outline(stored);
}

ModelOutline take_outline(StoredModel& stored) {
  return outline_of(stored.config(), [&](const ParameterInfo& info) {
    return stored.take(info.name, info.shape).dtype();
  });
}

size_t held_bytes(const TensorOutline& parameter, DType dtype, bool fp8_weights,
                  const DeviceInfo& device) {
  const auto& [name, stored, shape, role] = parameter;
  const bool is_narrowed = fp8_weights && !is_quantized(stored) &&
                           (role == ParameterRole::matrix || role == ParameterRole::experts);
  const DType held = held_dtype(role, stored, dtype, device.supports(stored));
  return size_of(is_narrowed ? DType::fp8 : held, element_count(shape));
}

}  // namespace ingot
