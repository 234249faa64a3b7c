#include "bindings.h"
#include "ingot/conversion.h"
#include "ingot/open_data.h"

namespace ingot::python {
namespace {

using Path = std::filesystem::path;

void convert(const Path& name, const Path& out, const std::optional<std::string>& type,
             const std::optional<Path>& adapter, const std::optional<Path>& calibrate,
             bool overwrite) {
  const std::vector<std::string> warnings = [&] {
    const nb::gil_scoped_release unlocked;
    return write_converted(
        name, out,
        {.type = type.value_or(""),
         .adapter = adapter,
         .calibration_text = calibrate ? std::optional(read_text(*calibrate)) : std::nullopt,
         .overwrite = overwrite});
  }();
  for (const std::string& warning : warnings) warn(nb::cast(warning));
}

}  // namespace

void bind_convert(nb::module_& module) {
  using namespace nb::literals;
  module.def("convert", convert, "name"_a, "out"_a, nb::kw_only(), "type"_a = nb::none(),
             "adapter"_a = nb::none(), "calibrate"_a = nb::none(), "overwrite"_a = false);
}

}  // namespace ingot::python
