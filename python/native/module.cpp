#include "bindings.h"
#include "ingot/error.h"

// NOLINTNEXTLINE(performance-unnecessary-value-param): nanobind's signature.
NB_MODULE(_native, module) {
  using namespace ingot::python;
  // NOLINTNEXTLINE(bugprone-unused-raii, bugprone-throw-keyword-missing): it registers the type.
  nb::exception<ingot::Error>(module, "Error", PyExc_RuntimeError);
  bind_model(module);
  bind_embedder(module);
  bind_convert(module);
  bind_train(module);
  bind_rows(module);
}
