#pragma once

#include "ingot/training_step.h"

namespace ingot {

/// Only an objective of the caller's gets weights and pairs.
Fields make_fields(const Model& model, const Shape& shape, const StepOptions& options);

/// Checks the batch's ids, and pads it with places that count for nothing.
void write_fields(const Model& model, Batch batch, const Fields& fields);

/// `x[index]`, of one tensor and of each field.
Tensor part_of(const Tensor& x, int64_t index);
Fields part_of(const Fields& fields, int64_t index);

/// `given`, or else the next token's.
std::shared_ptr<const Objective> objective_or_usual(std::shared_ptr<const Objective> given);

/// Scalars, as one row.
Tensor side_by_side(std::vector<Tensor> scalars);

}  // namespace ingot
