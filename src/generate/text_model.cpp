#include "ingot/text_model.h"

#include "core/error.h"
#include "ingot/adapter.h"

namespace ingot {
namespace {

Model load_to_run(const ModelSource& source, const Device& device,
                  const TextModelOptions& options) {
  const DType dtype = options.dtype.value_or(device.info().fastest_dtype());
  const Model base = load_model(source, device, {.dtype = dtype, .trainable = false});
  return options.adapter ? load_adapter(base, *options.adapter) : base;
}

}  // namespace

TextModel::TextModel(const ModelSource& source, const Device& device,
                     const TextModelOptions& options)
    : model_(load_to_run(source, device, options)),
      tokenizer_(Tokenizer::load(source)),
      chat_template_(ChatTemplate::find(source)),
      engine_(model_, tokenizer_) {}

Generation TextModel::complete(std::string_view prompt, const GenerateOptions& options) {
  return engine_.generate(encode_prompt(model_.config(), tokenizer_, prompt), options);
}

Generation TextModel::reply(std::span<const Message> messages, const GenerateOptions& options) {
  return reply_to_rendered(chat_template().render(messages), options);
}

Generation TextModel::reply_to_json(std::string_view messages, const GenerateOptions& options) {
  return reply_to_rendered(chat_template().render_json(messages), options);
}

const ChatTemplate& TextModel::chat_template() const {
  if (!chat_template_) fail("the model has no chat template");
  return *chat_template_;
}

Generation TextModel::reply_to_rendered(std::string_view chat, const GenerateOptions& options) {
  return engine_.generate(tokenizer_.encode(chat, {.add_special_tokens = false}),
                          for_chat(chat_template(), tokenizer_, options));
}

}  // namespace ingot
