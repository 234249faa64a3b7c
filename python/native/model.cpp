#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <mutex>

#include "bindings.h"
#include "ingot/autograd.h"
#include "ingot/text_model.h"

namespace ingot::python {
namespace {

using Path = std::filesystem::path;
using Texts = std::vector<std::string>;

/// Python's threads take turns at it.
class LoadedModel : public TextModel {
 public:
  using TextModel::TextModel;

  /// Does `work` with the options, while other threads run.
  template <typename Work>
  auto write(GenerateOptions options, const nb::object& on_text, const Work& work) {
    Callbacks callbacks;
    options.is_cancelled = [&] { return callbacks.should_stop(); };
    if (!on_text.is_none()) {
      options.on_text = [&](std::string_view text) { callbacks.run([&] { on_text(text); }); };
    }
    auto result = in_turn([&] { return work(options); });
    callbacks.rethrow();
    return result;
  }

  template <typename Work>
  auto in_turn(const Work& work) -> decltype(work()) {
    const nb::gil_scoped_release unlocked;
    const std::scoped_lock turn(mutex_);
    return work();
  }

 private:
  std::mutex mutex_;
};

LoadedModel* load(const Path& name, const std::string& device_name,
                  const std::optional<std::string>& dtype, const std::optional<Path>& adapter,
                  int64_t sequences) {
  const Device device = Device::open(device_name);
  return new LoadedModel(
      name, device,
      {.dtype = dtype_for(device, dtype), .adapter = adapter, .sequences = sequences});
}

GenerateOptions options_of(int64_t max_tokens, float temperature, int64_t top_k, float top_p,
                           uint64_t seed, const Texts& stop, const nb::object& schema) {
  GenerateOptions options{
      .max_tokens = max_tokens,
      .sampling = {.temperature = temperature, .top_k = top_k, .top_p = top_p, .seed = seed},
      .stop = stop};
  if (schema.is_none()) return options;
  options.grammar = Grammar::from_json_schema(to_json(schema));
  for (const auto& [keyword, place] : options.grammar->unenforced())
    warn(nb::str("{} at {} is not enforced").format(keyword, place));
  return options;
}

/// `prompt` is a text, or a list of messages.
std::string generate_text(LoadedModel& self, const nb::object& prompt, int64_t max_tokens,
                          float temperature, int64_t top_k, float top_p, uint64_t seed,
                          const Texts& stop, const nb::object& schema, const nb::object& on_text) {
  const bool is_chat = !nb::isinstance<nb::str>(prompt);
  const std::string input = is_chat ? to_json(prompt) : nb::cast<std::string>(prompt);
  return self
      .write(options_of(max_tokens, temperature, top_k, top_p, seed, stop, schema), on_text,
             [&](const GenerateOptions& options) {
               return is_chat ? self.reply_to_json(input, options) : self.complete(input, options);
             })
      .text;
}

Texts generate_all(LoadedModel& self, const Texts& prompts, int64_t max_tokens, float temperature,
                   int64_t top_k, float top_p, uint64_t seed, const Texts& stop,
                   const nb::object& schema) {
  Texts texts;
  for (const Generation& it : self.write(
           options_of(max_tokens, temperature, top_k, top_p, seed, stop, schema), nb::none(),
           [&](const GenerateOptions& options) { return self.complete_all(prompts, options); }))
    texts.push_back(it.text);
  return texts;
}

/// In OpenAI's form, so that it can join the conversation.
nb::dict to_message(const Generation& reply) {
  using namespace nb::literals;
  const auto dict = nb::module_::import_("builtins").attr("dict");
  auto message = nb::cast<nb::dict>(dict("role"_a = "assistant", "content"_a = reply.text));
  if (!reply.reasoning.empty()) message["reasoning_content"] = reply.reasoning;
  nb::list calls;
  for (const auto& [name, arguments, id] : reply.calls) {
    const nb::object own = id.empty() ? nb::str("call{:05}").format(calls.size()) : nb::cast(id);
    calls.append(dict("id"_a = own, "type"_a = "function",
                      "function"_a = dict("name"_a = name, "arguments"_a = arguments)));
  }
  if (!reply.calls.empty()) message["tool_calls"] = calls;
  return message;
}

nb::dict chat(LoadedModel& self, const nb::object& messages, int64_t max_tokens, float temperature,
              int64_t top_k, float top_p, uint64_t seed, const Texts& stop,
              const nb::object& schema, const nb::object& tools, bool requires_call,
              const nb::object& on_text) {
  const ChatRequest request{.messages = to_json(messages),
                            .options = {.tools = tools.is_none() ? "" : to_json(tools)},
                            .requires_call = requires_call};
  return to_message(
      self.write(options_of(max_tokens, temperature, top_k, top_p, seed, stop, schema), on_text,
                 [&](const GenerateOptions& options) { return self.chat(request, options); }));
}

Matrix logits(LoadedModel& self, const std::vector<int32_t>& ids) {
  const Model& model = self.model();
  model.check_ids(ids);
  std::vector<float> values = self.in_turn([&] {
    const NoGrad no_grad;
    return model(Tensor::from_ids(model.device(), {1, std::ssize(ids)}, ids)).to_floats();
  });
  return to_matrix(std::move(values), model.config().vocabulary_size);
}

}  // namespace

void bind_model(nb::module_& module) {
  using namespace nb::literals;
  nb::class_<LoadedModel> model(module, "Model");
  model.def_prop_ro("device", [](const LoadedModel& self) { return self.model().device().name(); })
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
      .def("logits", logits, "ids"_a);
  const auto add_writer = [&](const char* name, auto function, auto input, const auto&... more) {
    model.def(name, function, input, nb::kw_only(), "max_tokens"_a = 128, "temperature"_a = 1.0,
              "top_k"_a = 0, "top_p"_a = 1.0, "seed"_a = 0, "stop"_a = nb::tuple(),
              "schema"_a = nb::none(), more...);
  };
  add_writer("generate", generate_text, "prompt"_a, "on_text"_a = nb::none());
  add_writer("generate_all", generate_all, "prompts"_a);
  add_writer("chat", chat, "messages"_a, "tools"_a = nb::none(), "requires_call"_a = false,
             "on_text"_a = nb::none());
  module.def("load", load, "name"_a, nb::kw_only(), "device"_a = "auto", "dtype"_a = nb::none(),
             "adapter"_a = nb::none(), "sequences"_a = 1, nb::call_guard<nb::gil_scoped_release>());
}

}  // namespace ingot::python
