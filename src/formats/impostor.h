#pragma once

#include <string>
#include <string_view>

namespace ingot {

/// Throws if the bytes are one of the things that often stand in a model file's place: a Git LFS
/// pointer, a web page or a pickle. A safetensors file may start like a pickle by chance.
void reject_impostor(std::string_view bytes, const std::string& name);

/// Says why the file is not read, and what to do.
[[noreturn]] void reject_pickle(const std::string& name);

}  // namespace ingot
