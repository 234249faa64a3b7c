#pragma once

#include <string>
#include <vector>

#include "ingot/process_group.h"
#include "ingot/tensor.h"

namespace ingot {

/// Rank 0's text.
std::string broadcast_text(ProcessGroup& group, std::string text);

/// Overwrites the tensors with rank 0's.
void broadcast_tensors(ProcessGroup& group, const std::vector<NamedTensor>& tensors);

}  // namespace ingot
