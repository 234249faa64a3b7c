#pragma once

#include "ingot/open_data.h"
#include "ingot/training_step.h"

namespace ingot::cli {

/// Prints the first examples that a run would take, as the model would get them.
void preview(const OpenedData& opened, const StepOptions& step, bool as_json);

}  // namespace ingot::cli
