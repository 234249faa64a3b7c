#include "ingot/text_model.h"

#include "core/error.h"
#include "core/terminal.h"
#include "ingot/adapter.h"
#include "ingot/placement.h"

namespace ingot {
namespace {

Model load_to_run(const ModelSource& source, const Device& device,
                  const TextModelOptions& options) {
  const DType dtype = options.dtype.value_or(device.info().fastest_dtype());
  const LoadOptions load{.dtype = dtype, .trainable = false};
#ifdef __EMSCRIPTEN__  // A browser has no CPU to take a share.
  const Placement placement{device};
#else
  const Placement placement = place_model(source, {device}, load);
#endif
  if (placement.is_spread()) print_note(to_string(placement));
  const Model base = load_model(source, placement, load);
  return options.adapter ? load_adapter(base, *options.adapter) : base;
}

}  // namespace

TextModel::TextModel(const ModelSource& source, const Device& device,
                     const TextModelOptions& options)
    : model_(load_to_run(source, device, options)),
      tokenizer_(load_tokenizer(source, options.adapter)),
      chat_template_(ChatTemplate::find(source, options.adapter)),
      chat_options_{.parse_special = options.parse_special},
      engine_(model_, tokenizer_) {}

Generation TextModel::complete(std::string_view prompt, const GenerateOptions& options) {
  return engine_.generate(encode_prompt(model_.config(), tokenizer_, prompt), options);
}

Generation TextModel::reply(std::span<const Message> messages, const GenerateOptions& options) {
  return engine_.generate(chat_template().encode(tokenizer_, messages, chat_options_),
                          for_chat(chat_template(), tokenizer_, options));
}

Generation TextModel::reply_to_json(std::string_view messages, const GenerateOptions& options) {
  return engine_.generate(chat_template().encode_json(tokenizer_, messages, chat_options_),
                          for_chat(chat_template(), tokenizer_, options));
}

const ChatTemplate& TextModel::chat_template() const {
  if (!chat_template_) fail("the model has no chat template");
  return *chat_template_;
}

}  // namespace ingot
