#pragma once

#include <vector>

#include "ingot/model.h"

namespace ingot {

/// What `load_model` would make of a source.
struct ModelOutline {
  ModelConfig config;
  std::vector<Shape> parameter_shapes;  ///< As they are stored.
};

/// Needs no device.
ModelOutline load_outline(const ModelSource& source);

/// The type in which a model that computes in `dtype`, and is not trained, holds a parameter.
inline DType inference_dtype(const Shape& shape, DType dtype) {
  return shape.size() == 2 ? dtype : DType::f32;
}

}  // namespace ingot
