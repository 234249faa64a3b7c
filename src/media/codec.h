#pragma once

#include "core/error.h"
#include "core/shared_library.h"

namespace ingot {

/// Throws an error that names the package, if the library is not installed.
inline SharedLibrary open_codec(os::Library library, const char* package) {
  try {
    return SharedLibrary(library);
  } catch (const Error& error) {
    fail("this file needs {}, which is not installed: {}", package, error.what());
  }
}

}  // namespace ingot
