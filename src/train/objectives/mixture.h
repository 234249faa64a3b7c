#pragma once

#include "ingot/objective.h"

namespace ingot {

/// The next token's cross-entropy. Where routers are trained whole, it also reports
/// "experts_in_use", as a mean over the layers.
std::shared_ptr<const Objective> usual_objective(const Model& model);

}  // namespace ingot
