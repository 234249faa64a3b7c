#include "model/name_patterns.h"
#include "model/outline.h"
#include "model/stored_model.h"

namespace ingot {

Model load_model(const ModelSource& source, const Device& device, const LoadOptions& options) {
  StoredModel stored(source);
  // An unsupported type is left for the model to report.
  const bool can_narrow = is_floating(options.dtype) && device.info().supports(options.dtype);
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
