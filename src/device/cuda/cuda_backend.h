#pragma once

#include <cuda.h>

#include "core/backend.h"
#include "core/terminal.h"

// What a launch's `call` needs to hand work to one of NVIDIA's libraries.

namespace ingot::cuda {

/// The first element of a binding on a CUDA device; null if it is absent.
void* device_address(const Binding& binding);

/// Makes the device current on this thread, and returns the stream that all its work is on.
CUstream use_stream(Backend& backend);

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
