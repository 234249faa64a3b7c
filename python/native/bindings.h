#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>

#include <exception>

#include "ingot/device.h"

// python/ingot/_native.pyi declares and describes what is bound.

namespace ingot::python {

namespace nb = nanobind;

void bind_model(nb::module_& module);
void bind_train(nb::module_& module);
void bind_rows(nb::module_& module);

inline DType dtype_for(const Device& device, const std::optional<std::string>& name) {
  return name ? parse_dtype(*name) : device.info().fastest_dtype();
}

/// Runs Python from the library's callbacks. An exception, Ctrl-C's too, waits for the library to
/// stop in good order.
class Callbacks {
 public:
  template <typename Work>
  void run(const Work& work) {
    if (failure_) return;
    const nb::gil_scoped_acquire lock;
    try {
      work();
    } catch (...) {
      failure_ = std::current_exception();
    }
  }

  bool should_stop() {
    run([] {
      if (PyErr_CheckSignals() != 0) throw nb::python_error();
    });
    return static_cast<bool>(failure_);
  }

  void rethrow() const {
    if (failure_) std::rethrow_exception(failure_);
  }

 private:
  std::exception_ptr failure_;
};

}  // namespace ingot::python
