#include <algorithm>
#include <array>
#include <ctime>
#include <mutex>
#include <span>

#include "core/error.h"
#include "ingot/chat.h"
#include "text/chat_messages.h"
#include "text/chat_turns.h"
#include "text/jinja/builtins.h"
#include "text/jinja/interpreter.h"
#include "text/jinja/json.h"
#include "text/words.h"

namespace ingot {
namespace {

using jinja::Dict;
using jinja::List;
using jinja::Value;

constexpr std::string_view continuation_mark = "CONTINUE_FINAL_MESSAGE_TAG ";

}  // namespace

struct ChatTemplate::State {
  /// Everything but the messages and the generation prompt. An `escaper` escapes what they
  /// describe.
  Dict variables(const ChatOptions& options, const Tokenizer* escaper = nullptr) const {
    Dict result = jinja::global_functions(std::time(nullptr));
    for (const auto& [role, token] : tokens) result.set(role, token);
    result.set("documents", nullptr);
    result.set("tools", nullptr);
    if (!options.tools.empty()) {
      const Value tools = jinja::parse_json(options.tools, "tools");
      if (!tools.is_list() && !tools.is_absent()) fail("tools should be a list");
      if (tools.is_true()) result.set("tools", tools);
    }
    if (!options.variables.empty()) {
      const Value extra = jinja::parse_json(options.variables, "the template's variables");
      if (!extra.is_dict()) fail("the template's variables should be an object");
      for (const auto& [key, value] : extra.dict()) result.set(key, value);
    }
    for (const char* key : {"tools", "documents"}) {
      if (escaper != nullptr) result.set(key, escaped(*result.find_name(key), *escaper));
    }
    return result;
  }

  const jinja::Node& parse() {
    const std::scoped_lock lock(mutex);
    if (!program) program = jinja::parse_template(text, name);
    return *program;
  }

  jinja::Output render(List messages, Dict variables, bool add_generation_prompt) {
    for (Value& message : messages) {
      if (message["role"] == "developer" && !knows_developers)
        message = with(message, "role", "system");
    }
    variables.set("messages", std::move(messages));
    variables.set("add_generation_prompt", add_generation_prompt);
    return jinja::render(parse(), variables, name);
  }

  /// Puts what stands for each picture and sound in the place of its mark.
  MarkedChat with_media(MarkedChat chat, const List& messages, const ChatOptions& options) const {
    if (const size_t count = media_count(messages); count != options.media.size()) {
      fail("the messages have {} parts that are not text, and come with {} pictures or sounds",
           count, options.media.size());
    }
    for (size_t done = 0; const auto& [mark, replacement] : options.media) {
      const size_t found = chat.text.find(mark, done);
      if (found == std::string::npos)
        fail("{} does not write {} for a picture or a sound", name, mark);
      chat.text.replace(found, mark.size(), replacement);
      done = found + replacement.size();
      for (ByteRange& range : chat.assistant_ranges) {
        for (size_t* place : {&range.begin, &range.end})
          *place += *place > found ? replacement.size() - mark.size() : 0;
      }
    }
    return chat;
  }

  std::string render_text(const List& messages, const ChatOptions& options,
                          const Tokenizer* escaper = nullptr) {
    return with_media({render_marks(messages, options, escaper)}, messages, options).text;
  }

  std::string render_marks(List messages, const ChatOptions& options, const Tokenizer* escaper) {
    const Dict given = variables(options, escaper);
    if (!options.continue_final_message)
      return render(std::move(messages), given, options.add_generation_prompt).text;
    if (messages.empty()) fail("there is no message to continue");
    Value& last = messages.back();
    last = with(last, "content", last["content"].to_string().append(continuation_mark));
    const std::string whole = render(std::move(messages), given, false).text;
    const size_t end = whole.rfind(trim_end(continuation_mark));
    if (end == std::string::npos)
      fail("{} does not show the message that is to be continued", name);
    // The mark's own space tells whether the template trims.
    const std::string_view start = std::string_view(whole).substr(0, end);
    return std::string(whole.rfind(continuation_mark) == end ? start : trim_end(start));
  }

  std::vector<int32_t> encode(const Tokenizer& tokenizer, const List& messages,
                              const ChatOptions& options) {
    const bool escapes = !options.parse_special;
    const std::string prompt =
        escapes ? render_text(escaped_messages(messages, tokenizer), options, &tokenizer)
                : render_text(messages, options);
    const std::array<std::string_view, 1> pieces{prompt};
    return std::move(tokenizer.encode_pieces(pieces, {false, options.max_tokens}, escapes).front());
  }

  MarkedChat mark(const List& messages, const ChatOptions& options, const Tokenizer* escaper,
                  const std::function<std::string()>& closing) {
    Dict given = variables(options, escaper);
    const Value tools = *given.find_name("tools");
    const auto render_chat = [&](const List& list, const Value& shown, bool add_generation_prompt) {
      given.set("tools", shown);
      return render(list, given, add_generation_prompt);
    };
    return with_media(find_turns(render_chat, messages, tools.is_true() ? tools : nullptr, closing),
                      messages, options);
  }

  std::string text;
  std::map<std::string, std::string> tokens;
  std::string name;
  bool knows_developers = false;
  std::mutex mutex;
  std::optional<jinja::Node> program;
};

ChatTemplate::ChatTemplate(std::string text, const std::map<std::string, std::string>& tokens,
                           std::string name)
    : state_(std::make_shared<State>()) {
  state_->text = std::move(text);
  state_->knows_developers = state_->text.find("'developer'") != std::string::npos ||
                             state_->text.find("\"developer\"") != std::string::npos;
  state_->tokens = tokens;
  state_->name = std::move(name);
}

std::string ChatTemplate::render(std::span<const Message> messages,
                                 const ChatOptions& options) const {
  return state_->render_text(to_template_messages(messages), options);
}

std::string ChatTemplate::render_json(std::string_view messages, const ChatOptions& options) const {
  return state_->render_text(parse_template_messages(messages), options);
}

std::vector<int32_t> ChatTemplate::encode(const Tokenizer& tokenizer,
                                          std::span<const Message> messages,
                                          const ChatOptions& options) const {
  return state_->encode(tokenizer, to_template_messages(messages), options);
}

std::vector<int32_t> ChatTemplate::encode_json(const Tokenizer& tokenizer,
                                               std::string_view messages,
                                               const ChatOptions& options) const {
  return state_->encode(tokenizer, parse_template_messages(messages), options);
}

MarkedChat ChatTemplate::mark_json(std::string_view messages, const ChatOptions& options) const {
  return state_->mark(parse_template_messages(messages), options, nullptr,
                      [&] { return end_of_turn(options); });
}

MarkedChat ChatTemplate::mark_json(const Tokenizer& tokenizer, std::string_view messages,
                                   const ChatOptions& options) const {
  if (options.parse_special) return mark_json(messages, options);
  MarkedChat chat = state_->mark(escaped_messages(parse_template_messages(messages), tokenizer),
                                 options, &tokenizer, [&] { return end_of_turn(options); });
  chat.is_escaped = true;
  return chat;
}

std::string ChatTemplate::end_of_turn(ChatOptions options) const {
  options.add_generation_prompt = false;
  options.continue_final_message = false;
  options.media.clear();
  const std::string probe = "the_probe_reply";
  const std::string text =
      render(std::vector<Message>{{"user", "Hello"}, {"assistant", probe}}, options);
  const size_t found = text.rfind(probe);
  if (found == std::string::npos) fail("{} does not show the assistant's messages", state_->name);
  const std::string_view rest = std::string_view(text).substr(found + probe.size());
  const std::string_view marks = trim(rest);
  if (marks.empty()) return std::string(rest);
  // More may follow the token, such as the opening of another turn.
  const size_t last = marks.find_first_of(">]");
  return std::string(marks.substr(0, last == std::string::npos ? last : last + 1));
}

const std::string& ChatTemplate::text() const { return state_->text; }

const std::string& ChatTemplate::name() const { return state_->name; }

EncodedChat encode_chat(const Tokenizer& tokenizer, const MarkedChat& chat) {
  // Pieces alternate between the others' text and the assistant's.
  std::vector<std::string_view> pieces;
  const std::string_view text = chat.text;
  size_t done = 0;
  for (const ByteRange& range : chat.assistant_ranges) {
    for (const size_t place : {range.begin, range.end}) {
      const size_t cut = std::clamp(place, done, text.size());
      pieces.push_back(text.substr(done, cut - done));
      done = cut;
    }
  }
  pieces.push_back(text.substr(done));

  EncodedChat result;
  bool is_assistant = false;
  for (const auto& ids :
       tokenizer.encode_pieces(pieces, {.add_special_tokens = false}, chat.is_escaped)) {
    result.ids.insert(result.ids.end(), ids.begin(), ids.end());
    result.by_assistant.resize(result.ids.size(), is_assistant);
    is_assistant = !is_assistant;
  }
  return result;
}

}  // namespace ingot
