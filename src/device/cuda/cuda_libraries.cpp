#include "device/cuda/cuda_libraries.h"

#include <fmt/format.h>

#include <cstdlib>
#include <filesystem>

namespace ingot::cuda {

std::vector<std::string> library_candidates(const std::string& name) {
  namespace fs = std::filesystem;
  const char* home = std::getenv("CUDA_HOME");
  std::vector<std::string> paths{
      name, fmt::format("{}/lib64/{}", home != nullptr ? home : "/usr/local/cuda", name)};
  const auto add_from = [&](const fs::path& folder) {
    std::error_code absent;
    if (fs::exists(folder / name, absent)) paths.push_back(folder / name);
  };
  for (const char* variable : {"VIRTUAL_ENV", "CONDA_PREFIX"}) {
    const char* prefix = std::getenv(variable);
    if (prefix == nullptr) continue;
    std::error_code absent;
    add_from(fs::path(prefix) / "lib");
    for (const auto& python : fs::directory_iterator(fs::path(prefix) / "lib", absent)) {
      for (const auto& wheel :
           fs::directory_iterator(python.path() / "site-packages/nvidia", absent))
        add_from(wheel.path() / "lib");
    }
  }
  return paths;
}

}  // namespace ingot::cuda
