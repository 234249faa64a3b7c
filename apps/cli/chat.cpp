#include <fmt/format.h>

#include <iostream>

#include "command.h"
#include "generation.h"
#include "ingot/error.h"
#include "os/console.h"
#include "output.h"
#include "sense_flags.h"
#include "text/utf8.h"

namespace ingot::cli {
namespace {

class Chat final : public Command {
 public:
  Flags flags() override {
    return Flags{model_flag(model_name_),
                 text_flag("-p,--prompt", "TEXT", prompt_,
                           "Answer this alone; - is all of stdin (default: each line of stdin)"),
                 text_flag("--system", "TEXT", system_, "The system message"),
                 text_flag("--template-variables", "JSON", chat_flags_.request.options.variables,
                           R"(For the chat template, such as {"enable_thinking": false})")} +
           media_.flags() + chat_flags_.flags() + generation_.flags() + engine_flags_.flags();
  }

  int run(const CommonOptions& given) override {
    if (prompt_ == "-") prompt_ = read_prompt(*prompt_);
    media_.decode();
    const auto [source, common] = given.with_model(model_name_);
    const std::optional<ChatTemplate> found = chat_flags_.find_template(common, source);
    const ChatTemplate chat_template = found ? *found : ChatTemplate::load(source);
    // A template that fails on the simplest conversation ends this before any weights are loaded.
    chat_template.end_of_turn();
    const Tokenizer tokenizer = common.load_tokenizer(source);
    const Model model = engine_flags_.load(common, source);
    engine_flags_.check_draft(tokenizer);
    std::vector<Percept> percepts = media_.perceive(source, tokenizer, model);
    Engine engine(model, tokenizer, engine_options_);
    const ChatFormat format(chat_template, tokenizer);
    GenerateOptions options = generation_.options_for(model.config());
    options.percepts = std::move(percepts);
    if (!common.json) options.on_event = [this](const ReplyEvent& event) { show(event); };

    if (system_) messages_.push_back(message("system", *system_));
    const auto answer = [&](const std::string& line) {
      Json asked = messages_;
      asked.push_back(message("user", line));
      const PreparedChat chat = prepare_fitting(
          asked, format, options, options.context_shift ? engine.options().context : INT64_MAX);
      const Generation result = engine.generate(chat.prompt, chat.options);
      ++options.sampling.seed;
      messages_ = std::move(asked);
      messages_.push_back(message("assistant", result.text));
      if (!result.reasoning.empty()) messages_.back()["reasoning_content"] = result.reasoning;
      if (!common.json) return show({.text = "\n"});
      print_json({{"text", result.text},
                  {"reasoning", result.reasoning},
                  {"ids", result.ids},
                  {"stop_reason", name_of(result.stop_reason)},
                  {"prompt_tokens", chat.prompt.size()},
                  {"reused_tokens", result.reused_tokens}});
    };
    prompt_ ? answer(*prompt_) : converse(answer);
    return 0;
  }

 private:
  static Json message(const char* role, const std::string& content) {
    require_utf8(content, "a message");
    return {{"role", role}, {"content", content}};
  }

  /// The reasoning goes to stderr, so that a pipe gets the answer alone.
  void show(const ReplyEvent& event) {
    const bool is_reasoning = event.kind == ReplyEvent::Kind::reasoning;
    if (std::exchange(is_reasoning_, is_reasoning) && !is_reasoning) print_note("\n\n");
    is_reasoning ? print_note(event.text) : print_text(event.text);
  }

  /// They stand before the text of the first question that is still there.
  Json with_media(Json messages, size_t first, size_t count) const {
    if (count == 0) return messages;
    Json parts = Json::array();
    for (size_t i = 0; i < count; ++i)
      parts.push_back({{"type", i < media_.picture_count() ? "image" : "audio"}});
    parts.push_back({{"type", "text"}, {"text", messages[first]["content"]}});
    messages[first]["content"] = parts;
    return messages;
  }

  /// Drops the oldest exchanges until the rest fits.
  PreparedChat prepare_fitting(Json& messages, const ChatFormat& format,
                               const GenerateOptions& options, int64_t context) const {
    ChatRequest request = chat_flags_.request;
    for (const int first = system_ ? 1 : 0;;) {
      request.messages = with_media(messages, first, options.percepts.size()).dump();
      PreparedChat chat = format.prepare(request, options);
      if (std::ssize(chat.prompt) <= context || std::ssize(messages) < first + 3) return chat;
      messages.erase(messages.begin() + first, messages.begin() + first + 2);
    }
  }

  void converse(const std::function<void(const std::string&)>& answer) {
    const bool is_typed = os::is_terminal(stdin);
    if (is_typed) print_note("/reset forgets the conversation, and Ctrl-D ends it.\n");
    for (std::string line;;) {
      if (is_typed) print_note("> ");
      if (!std::getline(std::cin, line)) return;
      if (line.ends_with('\r')) line.pop_back();
      try {
        if (line == "/reset") {
          messages_.erase(messages_.begin() + (system_ ? 1 : 0), messages_.end());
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
  MediaFlags media_;
  ChatFlags chat_flags_;
  GenerationFlags generation_{2048};
  EngineOptions engine_options_;
  EngineFlags engine_flags_{engine_options_, usual_memory_share};
  Json messages_ = Json::array();
  bool is_reasoning_ = false;
};

}  // namespace

std::unique_ptr<Command> chat_command() { return std::make_unique<Chat>(); }

}  // namespace ingot::cli
