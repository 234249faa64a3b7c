#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>

#include <exception>
#include <vector>

#include "ingot/device.h"

// python/ingot/_native.pyi declares and describes what is bound.

namespace ingot::python {

namespace nb = nanobind;

void bind_model(nb::module_& module);
void bind_embedder(nb::module_& module);
void bind_convert(nb::module_& module);
void bind_train(nb::module_& module);
void bind_rows(nb::module_& module);

inline DType dtype_for(const Device& device, const std::optional<std::string>& name) {
  return name ? parse_dtype(*name) : device.info().fastest_dtype();
}

using Matrix = nb::ndarray<nb::numpy, float, nb::ndim<2>>;

inline Matrix to_matrix(std::vector<float> values, size_t width) {
  auto* owned = new std::vector(std::move(values));
  const nb::capsule owner(owned,
                          [](void* it) noexcept { delete static_cast<std::vector<float>*>(it); });
  return {owned->data(), {owned->size() / width, width}, owner};
}

inline void warn(const nb::handle& message) {
  nb::module_::import_("warnings").attr("warn")(message);
}

inline std::string to_json(const nb::handle& value) {
  return nb::cast<std::string>(nb::module_::import_("json").attr("dumps")(value));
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
