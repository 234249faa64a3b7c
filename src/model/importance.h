#pragma once

#include <functional>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "ingot/model.h"

namespace ingot {

/// For each span of a matrix's columns, the products that an `ErrorMetric` is made from.
using InputProducts = std::vector<std::vector<float>>;

/// By the matrices' names. Those that read the same input share its products.
using Importance = std::map<std::string, std::shared_ptr<const InputProducts>>;

/// As the model reads `ids` in windows that each begin with `start`. Of a long text it reads an
/// even sample. `on_progress` gets the share that is done.
Importance measure_importance(const Model& model, std::span<const int32_t> ids,
                              std::span<const int32_t> start,
                              const std::function<void(double)>& on_progress);

/// Without a text, as the model reads one window of random ids. Which inputs are large, and which
/// move together, depends more on the weights than on what is read. Only one layer is in memory at
/// a time, beside the parameters outside the layers. `read` puts a parameter on `device`.
Importance probe_importance(const ModelConfig& config, const Device& device,
                            const std::function<Tensor(const ParameterInfo&)>& read,
                            const std::function<void(double)>& on_progress);

}  // namespace ingot
