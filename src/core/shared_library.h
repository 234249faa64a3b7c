#pragma once

#include <string>
#include <vector>

#include "ingot/error.h"
#include "os/library.h"

namespace ingot {

/// A driver or a library is there, but too old to serve.
class TooOld : public Error {
 public:
  using Error::Error;
};

/// A library opened at run time, so that the program starts on machines without it.
class SharedLibrary {
 public:
  /// Opens the first of `candidates` that loads, or throws with the loader's reason.
  explicit SharedLibrary(const std::vector<std::string>& candidates);
  explicit SharedLibrary(os::Library library) : SharedLibrary(os::file_names(library)) {}

  /// Throws if the library lacks the symbol.
  template <typename Function>
  Function* find(const char* name) const {
    return reinterpret_cast<Function*>(find_address(name));
  }

 private:
  void* find_address(const char* name) const;

  std::string name_;
  void* handle_ = nullptr;
};

}  // namespace ingot

// Declares a member that points to the library's function `name`, typed by that function's header.
// The indirection lets headers rename a function to its current version, as CUDA's do.
#define INGOT_IMPORT(library, name) INGOT_IMPORT_EXPANDED(library, name)
// NOLINTBEGIN(bugprone-macro-parentheses): `name` is declared here.
#define INGOT_IMPORT_EXPANDED(library, name) \
  decltype(::name)* name = (library).find<decltype(::name)>(#name)
// NOLINTEND(bugprone-macro-parentheses)
