#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "ingot/engine.h"
#include "ingot/model.h"
#include "ingot/process_group.h"

namespace ingot {

struct LayerPlace {
  Device device;          ///< Also has the layer's state.
  Device experts_device;  ///< For the experts that a router chooses among, if the layer has any.
};

/// What a model is expected to take on one device.
struct DeviceUse {
  Device device;
  size_t weight_bytes = 0;
  size_t state_bytes = 0;    ///< The KV cache, and what recurrences remember.
  size_t working_bytes = 0;  ///< A generous bound for the steps.
};

/// Where the parts of a model go. A model on several devices cannot be trained.
struct Placement {
  /// Becomes `Model::device`. It has all that is outside the layers, and any multi-token head.
  Device device;
  std::vector<LayerPlace> layers = {};  ///< One for each, or none to have all on `device`.
  std::vector<DeviceUse> uses = {};     ///< Only for reports.
  /// If present, these processes divide each layer, and all of them load the model, each onto its
  /// own `device`. The first then uses it as any other, while the rest `follow`.
  std::shared_ptr<ProcessGroup> group = {};

  /// Whether any layer or expert is on another device than `device`.
  bool is_spread() const;
};

/// Shares the layers among GPUs, in proportion to the memory that each has free and `engine`
/// allows. Where they lack room, experts and then whole layers go to the CPU, which may be the last
/// of `devices` and is opened otherwise. It leaves room for an Engine with those options, and for
/// `spare_bytes` on the first device. Throws OutOfMemory if nothing fits.
Placement place_model(const ModelSource& source, const std::vector<Device>& devices,
                      const LoadOptions& options, const EngineOptions& engine = {},
                      size_t spare_bytes = 0);

/// Beside another device the CPU computes in f32, and reads weights from the mapped files where
/// they lie as it needs them. Those files must not be overwritten while the model exists.
Model load_model(const ModelSource& source, const Placement& placement, const LoadOptions& options);

/// For every process of a `Placement::group` but the first: takes part in each pass that the first
/// makes, and returns when its model is destroyed. All must have given theirs the same adapters.
void follow(const Model& model);

/// What goes where, in a line for each of its `uses`.
std::string to_string(const Placement& placement);

}  // namespace ingot
