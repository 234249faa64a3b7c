#pragma once

#include <memory>
#include <vector>

#include "ingot/process_group.h"
#include "ingot/tensor.h"

namespace ingot {

/// Sums an f32 `loss` and the parameters' gradients over the group, in place. It is for a graph
/// that is being captured, after its backward passes: the sums are put back among their launches,
/// so that each bucket of at least `bucket_bytes` starts as soon as its gradients are complete.
void sum_gradients(const std::shared_ptr<ProcessGroup>& group, const Tensor& loss,
                   const std::vector<Tensor>& parameters, size_t bucket_bytes);

}  // namespace ingot
