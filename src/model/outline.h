#pragma once

#include <functional>
#include <string>
#include <vector>

#include "ingot/model.h"
#include "model/state.h"

namespace ingot {

class StoredModel;

/// A parameter without its values.
struct TensorOutline {
  std::string name;
  DType dtype = DType::f32;
  Shape shape;
  ParameterRole role = ParameterRole::exact;
};

/// A model without its values.
struct ModelOutline {
  ModelConfig config;
  std::vector<TensorOutline> parameters;  ///< In the decoder's order.
  std::vector<StateSpec> states;
};

/// `dtype_of` is called for each parameter in turn.
ModelOutline outline_of(const ModelConfig& config,
                        const std::function<DType(const ParameterInfo&)>& dtype_of);

/// What `load_model` would make of a source, in the types that it is stored in.
ModelOutline load_outline(const ModelSource& source);
/// The same for files that are open already.
ModelOutline take_outline(StoredModel& stored);

/// The type in which a model that computes in `dtype`, and is not trained, holds a parameter.
constexpr DType held_dtype(ParameterRole role, DType stored, DType dtype, bool can_hold_stored) {
  if (role == ParameterRole::exact) return DType::f32;
  // Decoding widens 16-bit weights as it reads them.
  const bool is_read_as_stored = is_quantized(stored) || (can_hold_stored && dtype == DType::f32);
  return role != ParameterRole::filter && is_read_as_stored ? stored : dtype;
}

/// What it then takes on a device.
inline size_t held_bytes(const TensorOutline& parameter, DType dtype, bool fp8_weights,
                         const DeviceInfo& device) {
  const auto& [name, stored, shape, role] = parameter;
  const bool is_narrowed = fp8_weights && !is_quantized(stored) &&
                           (role == ParameterRole::matrix || role == ParameterRole::experts);
  const DType held = held_dtype(role, stored, dtype, device.supports(stored));
  return size_of(is_narrowed ? DType::fp8 : held, element_count(shape));
}

}  // namespace ingot
