#include "core/runtime.h"
#include "core/terminal.h"
#include "model/name_patterns.h"
#include "model/outline.h"
#include "model/stored_model.h"

namespace ingot {
namespace {

/// A trained weight is f32. Which ones `frozen` spares is not yet known.
size_t least_bytes(const StoredModel& stored, const Device& device, const LoadOptions& options) {
  size_t total = 0;
  for (const auto& [name, tensor] : stored.untaken()) {
    const DType own = tensor.dtype().value_or(DType::f32);
    const ParameterRole role =
        tensor.shape.size() > 1 ? ParameterRole::matrix : ParameterRole::exact;
    const int64_t count = element_count(tensor.shape);
    total +=
        options.trainable && options.frozen.empty()
            ? size_of(DType::f32, count)
            : size_of(held_dtype(role, own, options.dtype, device.info().supports(own)), count);
  }
  return total;
}

}  // namespace

Model load_model(const ModelSource& source, const Device& device, const LoadOptions& options) {
  StoredModel stored(source);
  // An unsupported type is left for the model to report.
  const bool can_narrow = is_floating(options.dtype) && device.info().supports(options.dtype);
  for (const std::string& warning : stored.warnings()) warn("{}", warning);
  if (can_narrow) device.runtime().require_room(least_bytes(stored, device, options));
  NamePatterns frozen(stored.config(), options.frozen);
  const ParameterSource parameters([&](const ParameterInfo& info) {
    const StoredParameter parameter = stored.take(info.name, info.shape);
    const bool trainable = !frozen.match(info.name) && options.trainable;
    const DType dtype = can_narrow && !trainable
                            ? held_dtype(info.role, parameter.dtype(), options.dtype,
                                         device.info().supports(parameter.dtype()))
                            : DType::f32;
    const Tensor tensor = Tensor::empty(device, info.shape, dtype);
    for (const Range rows : parameter.pieces()) {
      Tensor(tensor.view().slice(0, rows)).write_bytes(parameter.read(rows, dtype).bytes);
      stored.release();
    }
    return tensor.require_grad(trainable);
  });
  Model model(stored.config(), parameters, options.dtype);
  stored.require_all_taken();
  frozen.require_all_matched("parameter");
  return model;
}

}  // namespace ingot
