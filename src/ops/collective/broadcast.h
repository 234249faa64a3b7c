#pragma once

#include <string>

#include "ingot/process_group.h"

namespace ingot {

/// Rank 0's text.
std::string broadcast_text(ProcessGroup& group, std::string text);

}  // namespace ingot
