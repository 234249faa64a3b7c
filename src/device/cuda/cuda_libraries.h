#pragma once

#include <memory>
#include <string>
#include <vector>

#include "core/backend.h"
#include "core/terminal.h"
#include "ingot/error.h"

// Finding NVIDIA's libraries, and doing without them.

namespace ingot::cuda {

/// A library's name as the loader looks for it, and its paths in the CUDA toolkit and in the
/// active environments of conda and Python.
std::vector<std::string> library_candidates(const std::string& name);

/// A device's attachment for a library that may be missing, so that it is looked for once. Its
/// `if_missing` says what that costs.
template <typename Library>
struct IfInstalled {
  explicit IfInstalled(Backend& backend) {
    try {
      library = std::make_unique<Library>(backend);
    } catch (const OutOfMemory&) {
      throw;
    } catch (const Error& error) {
      warn("{}. {}", Library::if_missing, error.what());
    }
  }

  std::unique_ptr<Library> library;
};

}  // namespace ingot::cuda
