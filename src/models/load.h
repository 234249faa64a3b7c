#pragma once

#include <string>
#include <vector>

#include "ingot/model.h"

namespace ingot {

/// A tensor without its values.
struct TensorOutline {
  std::string name;
  DType dtype = DType::f32;
  Shape shape;
};

/// What `load_model` would make of a source.
struct ModelOutline {
  ModelConfig config;
  std::vector<TensorOutline> parameters;  ///< As they are stored.
};

/// Needs no device.
ModelOutline load_outline(const ModelSource& source);

/// The type in which a model that computes in `dtype`, and is not trained, holds a parameter.
DType inference_dtype(DType stored, const Shape& shape, DType dtype, bool on_host);

}  // namespace ingot
