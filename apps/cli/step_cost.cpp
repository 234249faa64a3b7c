#include "step_cost.h"

#include <algorithm>

#include "ingot/error.h"
#include "model/decoder.h"
#include "timing.h"

namespace ingot::cli {

double operations_per_token(const Model& model, int64_t context) {
  const ModelConfig& config = model.config();
  const std::string output = config.tied_embeddings ? "tokens.weight" : "output.weight";
  int64_t count = 0;
  for (const auto& [name, tensor] : model.named_parameters()) {
    if (tensor.rank() != 2 || (!name.starts_with("blocks.") && name != output)) continue;
    count += (tensor.requires_grad() ? 6 : 4) * tensor.element_count();
  }
  for (size_t i = 0; const ParameterInfo& info : model.decoder().declarations()) {
    const int64_t factor = model.named_parameters()[i++].tensor.requires_grad() ? 6 : 4;
    if (info.role != ParameterRole::experts) continue;
    count += factor * config.extras.chosen_expert_count * info.shape[1] * info.shape[2];
  }
  for (int64_t layer = 0; layer < config.layer_count; ++layer) {
    const LayerKind kind = config.kind_of(layer);
    if (kind == LayerKind::convolution || kind == LayerKind::recurrence) continue;
    const int64_t window = config.window_of(layer);
    const int64_t reach = window > 0 ? std::min(window, context) : context;
    count += 6 * config.query_width() * reach * (2 * context - reach) / context;
  }
  return static_cast<double>(count);
}

int64_t trained_count(const Model& model) {
  int64_t count = 0;
  for (const NamedTensor& it : model.trainable_parameters()) count += it.tensor.element_count();
  return count;
}

double peak_rate_of(const Device& device, DType dtype) {
  const DeviceInfo& info = device.info();
  if (info.is_host || info.is_software || !info.supports(dtype)) return 0;
  // A profile is of the run alone.
  const KernelObserver observer = device.observe({});
  double rate = 0;
  try {
    rate = matmul_rate(device, dtype);
  } catch (const OutOfMemory&) {
    rate = 0;
  }
  device.observe(observer);
  return rate;
}

}  // namespace ingot::cli
