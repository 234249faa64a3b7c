#include "models/load.h"

#include "models/name_patterns.h"
#include "models/stored_model.h"

namespace ingot {

DType inference_dtype(DType stored, const Shape& shape, DType dtype, bool can_hold_stored) {
  if (shape.size() == 1) return DType::f32;
  // Decoding widens 16-bit weights as it reads them.
  const bool is_read_as_stored = is_quantized(stored) || (can_hold_stored && dtype == DType::f32);
  return shape.size() == 2 && is_read_as_stored ? stored : dtype;
}

ModelOutline load_outline(const ModelSource& source) {
  const StoredModel stored(source);
  ModelOutline outline{stored.config()};
  for (const auto& [name, tensor] : stored.untaken()) {
    outline.parameters.push_back({name, tensor.dtype().value_or(DType::f32), tensor.shape});
  }
  return outline;
}

Model load_model(const ModelSource& source, const Device& device, const LoadOptions& options) {
  StoredModel stored(source);
  // An unsupported type is left for the model to report.
  const bool can_narrow = is_floating(options.dtype) && device.info().supports(options.dtype);
  NamePatterns frozen(stored.config(), options.frozen);
  const ParameterSource parameters([&](const std::string& name, const Shape& shape, Initial) {
    const StoredParameter parameter = stored.take(name, shape);
    const bool trainable = !frozen.match(name) && options.trainable;
    const DType dtype = can_narrow && !trainable
                            ? inference_dtype(parameter.dtype(), shape, options.dtype,
                                              device.info().supports(parameter.dtype()))
                            : DType::f32;
    const Tensor tensor = Tensor::empty(device, shape, dtype);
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
