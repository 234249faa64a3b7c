#pragma once

#include <filesystem>
#include <string>

namespace ingot::compiler {

/// A header that gives the host what a Slang file declares outside its structs and conditions: each
/// enum that fits a line, and each `static const uint` or `float` that is a plain number. They are
/// in the namespace `ingot::slang::STEM`.
std::string emit_constants(const std::filesystem::path& source);

}  // namespace ingot::compiler
