#include "ingot/c/model.h"

#include <array>

#include "c/calls.h"
#include "ingot/text_model.h"

using namespace ingot;

struct ingot_model : TextModel {  // NOLINT(readability-identifier-naming): C's name.
  using TextModel::TextModel;
};

namespace {

GenerateOptions options_of(const ingot_generate_options& given) {
  if (given.size_bytes != sizeof given) {
    fail("the options are not of C API version {}. Start from INGOT_GENERATE_DEFAULTS.",
         INGOT_C_API_VERSION);
  }
  GenerateOptions options{.max_tokens = given.max_tokens,
                          .sampling = {.temperature = given.temperature,
                                       .top_k = given.top_k,
                                       .top_p = given.top_p,
                                       .seed = given.seed}};
  if (given.stop != nullptr) options.stop = {given.stop};
  return options;
}

}  // namespace

int ingot_model_load(ingot_device* device, const char* name, const char* adapter,
                     ingot_model** model) {
  return guarded([&] {
    require(model, "the place for the model");
    const Device& on = require(device, "the device").device;
    TextModelOptions options;
    if (adapter != nullptr) options.adapter = adapter;
    *model = new ingot_model(&require(name, "the name"), on, options);
  });
}

void ingot_model_free(ingot_model* model) { delete model; }

int ingot_generate(ingot_model* model, const char* prompt, const ingot_generate_options* options,
                   ingot_on_text on_text, void* context) {
  return guarded([&] {
    require(model, "the model");
    require(prompt, "the prompt");
    if (on_text == nullptr) fail("on_text is NULL");
    constexpr ingot_generate_options defaults = INGOT_GENERATE_DEFAULTS;
    const ingot_generate_options& given = options != nullptr ? *options : defaults;

    GenerateOptions settings = options_of(given);
    const auto is_ended = std::make_shared<bool>(false);
    settings.on_text = [=](std::string_view text) {
      if (!*is_ended) *is_ended = on_text(text.data(), text.size(), context) != 0;
    };
    settings.is_cancelled = [is_ended] { return *is_ended; };
    if (given.as_chat != 0) {
      model->reply(std::array{Message{"user", prompt}}, settings);
    } else {
      model->complete(prompt, settings);
    }
  });
}
