#include "train/training_need.h"

#include <algorithm>

#include "core/runtime.h"
#include "model/outline.h"
#include "ops/optimize/optimize.h"

namespace ingot {
namespace {

// Of the free memory. Recomputing fits a step into the rest, and costs less than streaming.
constexpr double most_held_share = 0.9;

}  // namespace

double moment_bytes(const StepOptions& step) {
  if (step.optimizer != OptimizerKind::adamw) return step.moments == MomentType::f32 ? 4 : 2;
  if (step.moments == MomentType::q8) return 2 + 4.0 / optimize::code_block;
  return step.moments == MomentType::f32 ? 8 : 4;
}

size_t training_need(const ModelConfig& config, const StepOptions& step, const Storage& storage) {
  double count = 0;
  for (const TensorOutline& it :
       outline_of(config, [](const ParameterInfo&) { return DType::f32; }).parameters)
    count += static_cast<double>(element_count(it.shape));
  const auto weight_bytes = static_cast<double>(size_of(storage.weights));
  double bytes = weight_bytes;  // The gradient.
  if (storage.streaming != Streaming::weights) bytes += weight_bytes;
  if (storage.streaming == Streaming::nothing) bytes += moment_bytes(step);
  const int process_count = storage.group ? storage.group->place().size : 1;
  return static_cast<size_t>(std::min(count * bytes / process_count, 0x1p62));
}

Storage fitted_storage(const ModelConfig& config, const StepOptions& step, Storage storage,
                       const Device& device) {
  const std::optional<size_t> free_bytes = device.runtime().free_bytes();
  for (const Streaming more : {Streaming::state, Streaming::weights}) {
    const auto need = static_cast<double>(training_need(config, step, storage));
    if (!free_bytes || need <= most_held_share * static_cast<double>(*free_bytes)) break;
    storage.streaming = more;
  }
  return storage;
}

}  // namespace ingot
