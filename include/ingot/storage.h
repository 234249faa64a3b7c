#pragma once

#include <cstdint>
#include <memory>

#include "ingot/nn.h"
#include "ingot/process_group.h"

namespace ingot {

/// What waits in the host's memory, and comes to the device when it is needed.
enum class Streaming : uint8_t {
  nothing,
  state,    ///< The optimizer's moments.
  weights,  ///< Those, and the layers' matrices.
};

/// How the weights that are trained are held. With a group or streaming, only a `TrainingStep` can
/// update them. With a group or streamed weights the model cannot generate, and its parameters are
/// only places that the weights pass through.
struct Storage {
  DType weights = DType::f32;  ///< Or bf16, for all but norms, biases, routers and filters.
  /// Each weight, with its gradient and its moments, then belongs to one of these processes. All of
  /// them take every pass through the model together.
  std::shared_ptr<ProcessGroup> group = {};
  Streaming streaming = Streaming::nothing;

  bool is_partial() const { return group || streaming == Streaming::weights; }
};

/// The source for one Model that computes in `dtype`, and holds its weights so.
ParameterSource with_storage(const ParameterSource& source, const Storage& storage, DType dtype);

}  // namespace ingot
