#pragma once

#include <functional>
#include <memory>

#include "ingot/autograd.h"
#include "ops/recompute/offload.h"

namespace ingot {

/// As the public one. With an `offload`, the input waits there, and so does what
/// `keep_costly` is given.
Tensor recompute(const std::function<Tensor(const Tensor&)>& stage, const Tensor& input,
                 const std::shared_ptr<Offload>& offload);

/// Whether a stage of `recompute` is running, for the first time or the second. An op should take
/// the same kernel in both.
bool is_in_stage();

/// For results that take much work for their size. A stage with an offload keeps those of its first
/// run, the large one there, and in its second puts them in place of the new ones. The op that made
/// those is then left out of a graph.
void keep_costly(View& large, View& small);

}  // namespace ingot
