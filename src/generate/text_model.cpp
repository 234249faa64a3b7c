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
  const Placement placement = place_model(source, {device}, load, {.sequences = options.sequences});
#endif
  if (placement.is_spread()) print_note(to_string(placement));
  const Model base = load_model(source, placement, load);
  return options.adapter ? load_adapter(base, *options.adapter) : base;
}

}  // namespace

void require_shared_tokens(const Tokenizer& own, const ModelSource& other, std::string_view role) {
  const Tokenizer theirs = Tokenizer::load(other);
  for (int32_t id = 0; id < std::min(own.vocabulary_size(), theirs.vocabulary_size()); ++id) {
    if (own.token_bytes(id) == theirs.token_bytes(id) ||
        (own.is_special(id) && theirs.is_special(id)))
      continue;
    fail("{} cannot be the {}: its token {} is {:?}, and the model's is {:?}", other.name(), role,
         id, theirs.token_bytes(id), own.token_bytes(id));
  }
}

TextModel::TextModel(const ModelSource& source, const Device& device,
                     const TextModelOptions& options)
    : model_(load_to_run(source, device, options)),
      tokenizer_(load_tokenizer(source, options.adapter)),
      chat_template_(ChatTemplate::find(source, options.adapter)),
      chat_options_{.parse_special = options.parse_special},
      engine_(model_, tokenizer_, {.sequences = options.sequences}) {}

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

Generation TextModel::chat(ChatRequest request, const GenerateOptions& options) {
  if (!chat_format_) chat_format_.emplace(chat_template(), tokenizer_);
  request.options.parse_special |= chat_options_.parse_special;
  auto [prompt, prepared] = chat_format_->prepare(request, options);
  return engine_.generate(std::move(prompt), std::move(prepared));
}

std::vector<Generation> TextModel::complete_all(std::span<const std::string> prompts,
                                                const GenerateOptions& options) {
  std::vector<std::vector<int32_t>> encoded;
  for (const std::string& prompt : prompts)
    engine_.check(encoded.emplace_back(encode_prompt(model_.config(), tokenizer_, prompt)),
                  options);
  std::vector<Generation> results(prompts.size());
  for (size_t i = 0; i < results.size(); ++i) {
    engine_.submit(std::move(encoded[i]), options,
                   [&result = results[i]](Generation own) { result = std::move(own); });
  }
  while (engine_.step()) {
  }
  for (const Generation& result : results) {
    if (result.stop_reason == StopReason::failure) throw Error(result.failure);
  }
  return results;
}

const ChatTemplate& TextModel::chat_template() const {
  if (!chat_template_) fail("the model has no chat template");
  return *chat_template_;
}

}  // namespace ingot
