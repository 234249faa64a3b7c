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

}  // namespace ingot
