#pragma once

#include "ingot/model.h"

namespace ingot::cli {

int64_t trained_count(const Model& model);

/// Of the matrix products, forward and backward, of which a frozen weight has one fewer. Attention
/// counts only what the causal mask keeps.
double operations_per_token(const Model& model, int64_t context);

/// The operations a second of a large matmul on a real GPU. 0 elsewhere, and where it has no room.
double peak_rate_of(const Device& device, DType dtype);

}  // namespace ingot::cli
