#pragma once

#include <functional>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "ingot/model.h"

namespace ingot {

/// For matrices, by their names: how much an error in each column counts. The mean is about 1.
using Importance = std::map<std::string, std::vector<float>>;

/// The mean square of each matrix's inputs, as the model reads `ids` in windows that each begin
/// with `start`. Of a long text it reads an even sample. `on_progress` gets the share that is done.
Importance measure_importance(const Model& model, std::span<const int32_t> ids,
                              std::span<const int32_t> start,
                              const std::function<void(double)>& on_progress);

}  // namespace ingot
