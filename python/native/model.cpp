#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <mutex>

#include "bindings.h"
#include "ingot/text_model.h"

namespace ingot::python {
namespace {

using Path = std::filesystem::path;

/// Python's threads take turns at it.
class LoadedModel : public TextModel {
 public:
  using TextModel::TextModel;

  /// `prompt` is a text, or a list of messages.
  std::string generate(const nb::object& prompt, GenerateOptions options,
                       const nb::object& on_text) {
    const bool is_chat = !nb::isinstance<nb::str>(prompt);
    const auto input = nb::cast<std::string>(
        is_chat ? nb::module_::import_("json").attr("dumps")(prompt) : prompt);

    Callbacks callbacks;
    options.is_cancelled = [&] { return callbacks.should_stop(); };
    if (!on_text.is_none()) {
      options.on_text = [&](std::string_view text) { callbacks.run([&] { on_text(text); }); };
    }
    const Generation result = [&] {
      const nb::gil_scoped_release unlocked;
      const std::scoped_lock turn(mutex_);
      return is_chat ? reply_to_json(input, options) : complete(input, options);
    }();
    callbacks.rethrow();
    return result.text;
  }

 private:
  std::mutex mutex_;
};

LoadedModel* load(const Path& name, const std::string& device_name,
                  const std::optional<std::string>& dtype, const std::optional<Path>& adapter) {
  const Device device = Device::open(device_name);
  return new LoadedModel(name, device, {.dtype = dtype_for(device, dtype), .adapter = adapter});
}

std::string generate_text(LoadedModel& self, const nb::object& prompt, int64_t max_tokens,
                          float temperature, int64_t top_k, float top_p, uint64_t seed,
                          const std::vector<std::string>& stop, const nb::object& on_text) {
  return self.generate(
      prompt,
      {.max_tokens = max_tokens,
       .sampling = {.temperature = temperature, .top_k = top_k, .top_p = top_p, .seed = seed},
       .stop = stop},
      on_text);
}

}  // namespace

void bind_model(nb::module_& module) {
  using namespace nb::literals;
  nb::class_<LoadedModel>(module, "Model")
      .def_prop_ro("device", [](const LoadedModel& self) { return self.model().device().name(); })
      .def(
          "encode",
          [](const LoadedModel& self, std::string_view text) {
            return self.tokenizer().encode(text);
          },
          "text"_a)
      .def(
          "decode",
          [](const LoadedModel& self, const std::vector<int32_t>& ids) {
            return self.tokenizer().decode(ids);
          },
          "ids"_a)
      .def("generate", generate_text, "prompt"_a, nb::kw_only(), "max_tokens"_a = 128,
           "temperature"_a = 1.0, "top_k"_a = 0, "top_p"_a = 1.0, "seed"_a = 0,
           "stop"_a = nb::tuple(), "on_text"_a = nb::none());
  module.def("load", load, "name"_a, nb::kw_only(), "device"_a = "auto", "dtype"_a = nb::none(),
             "adapter"_a = nb::none(), nb::call_guard<nb::gil_scoped_release>());
}

}  // namespace ingot::python
