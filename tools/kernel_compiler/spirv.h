#pragma once

#include <string>

namespace ingot::compiler {

/// Mends what some drivers refuse in the Slang compiler's output. The kernel does the same.
std::string for_every_driver(const std::string& spirv);

}  // namespace ingot::compiler
