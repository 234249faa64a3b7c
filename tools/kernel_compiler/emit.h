#pragma once

#include <string>
#include <vector>

#include "compile.h"

namespace ingot::compiler {

/// Declares, for each entry point, a struct of its arguments, its variants and its CPU twin.
std::string emit_header(const Source& source, const CompiledVariant& any_variant);

/// Defines the variants, with their code embedded.
std::string emit_definitions(const Source& source, const std::vector<CompiledVariant>& variants);

}  // namespace ingot::compiler
