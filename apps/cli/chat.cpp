#include "ingot/chat.h"

#include <fmt/format.h>
#include <unistd.h>

#include <iostream>

#include "command.h"
#include "generation.h"
#include "ingot/error.h"
#include "output.h"

namespace ingot::cli {
namespace {

class Chat final : public Command {
 public:
  Flags flags() override {
    return Flags{model_flag(model_name_),
                 text_flag("-p,--prompt", "TEXT", prompt_,
                           "Answer this alone (default: each line of stdin)"),
                 text_flag("--system", "TEXT", system_, "The system message"),
                 text_flag("--template-variables", "JSON", chat_options_.variables,
                           R"(For the chat template, such as {"enable_thinking": false})"),
                 parse_special_flag(chat_options_.parse_special)} +
           generation_.flags() + engine_flags_.flags();
  }

  int run(const CommonOptions& common) override {
    const ModelSource source = open_source(model_name_);
    const std::optional<ChatTemplate> found = ChatTemplate::find(source, common.adapter());
    const ChatTemplate chat_template = found ? *found : ChatTemplate::load(source);
    const Tokenizer tokenizer = Tokenizer::load(source);
    const Model model = engine_flags_.load(common, source);
    engine_flags_.check_draft(tokenizer);
    Engine engine(model, tokenizer, engine_options_);
    GenerateOptions options =
        for_chat(chat_template, tokenizer, generation_.options_for(model.config()));
    if (!common.json) options.on_text = print_text;

    if (system_) messages_.push_back({"system", *system_});
    const auto answer = [&](const std::string& line) {
      std::vector<Message> asked = messages_;
      asked.push_back({"user", line});
      const std::vector<int32_t> ids =
          encode_fitting(asked, chat_template, tokenizer,
                         options.context_shift ? engine.options().context : INT64_MAX);
      const Generation result = engine.generate(ids, options);
      ++options.sampling.seed;
      messages_ = std::move(asked);
      messages_.push_back({"assistant", result.text});
      if (!common.json) return print_text("\n");
      print_json({{"text", result.text},
                  {"ids", result.ids},
                  {"stop_reason", name_of(result.stop_reason)},
                  {"prompt_tokens", ids.size()},
                  {"reused_tokens", result.reused_tokens}});
    };
    prompt_ ? answer(*prompt_) : converse(answer);
    return 0;
  }

 private:
  /// Drops the oldest exchanges until the rest fits.
  std::vector<int32_t> encode_fitting(std::vector<Message>& messages,
                                      const ChatTemplate& chat_template, const Tokenizer& tokenizer,
                                      int64_t context) const {
    for (const int first = system_ ? 1 : 0;;) {
      std::vector<int32_t> ids = chat_template.encode(tokenizer, messages, chat_options_);
      if (std::ssize(ids) <= context || std::ssize(messages) < first + 3) return ids;
      messages.erase(messages.begin() + first, messages.begin() + first + 2);
    }
  }

  void converse(const std::function<void(const std::string&)>& answer) {
    const bool is_typed = isatty(STDIN_FILENO) != 0;
    if (is_typed) print_note("/reset forgets the conversation, and Ctrl-D ends it.\n");
    for (std::string line;;) {
      if (is_typed) print_note("> ");
      if (!std::getline(std::cin, line)) return;
      if (line.ends_with('\r')) line.pop_back();
      try {
        if (line == "/reset") {
          messages_.resize(system_ ? 1 : 0);
        } else if (!line.empty()) {
          answer(line);
        }
      } catch (const Error& error) {
        // A person can try something else, and keeps the conversation.
        if (!is_typed) throw;
        print_note(fmt::format("ingot: {}\n", error.what()));
      }
    }
  }

  std::string model_name_;
  std::optional<std::string> prompt_;
  std::optional<std::string> system_;
  ChatOptions chat_options_;
  GenerationFlags generation_{2048};
  EngineOptions engine_options_;
  EngineFlags engine_flags_{engine_options_, usual_memory_share};
  std::vector<Message> messages_;
};

}  // namespace

std::unique_ptr<Command> chat_command() { return std::make_unique<Chat>(); }

}  // namespace ingot::cli
