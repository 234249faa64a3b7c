#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "ingot/nn.h"

// Tensors, and the parameters of any module, as a safetensors file.

namespace ingot {

/// An earlier file is replaced only once the new one is whole.
void save_tensors(const std::vector<NamedTensor>& tensors, const std::filesystem::path& path);
std::map<std::string, Tensor> load_tensors(const std::filesystem::path& path, const Device& device);

inline void save_parameters(const Module& module, const std::filesystem::path& path) {
  save_tensors(module.named_parameters(), path);
}

/// Overwrites them, from any floating-point type. Unless the file has just their names and shapes,
/// this throws and changes nothing.
void load_parameters(const Module& module, const std::filesystem::path& path);

}  // namespace ingot
