#include <algorithm>
#include <ctime>
#include <mutex>
#include <span>
#include <tuple>

#include "core/error.h"
#include "formats/text_file.h"
#include "ingot/chat.h"
#include "text/chat_messages.h"
#include "text/gguf_vocabulary.h"
#include "text/jinja/builtins.h"
#include "text/jinja/interpreter.h"
#include "text/jinja/json.h"
#include "text/tokenizer_json.h"
#include "text/words.h"

namespace ingot {
namespace {

using jinja::Dict;
using jinja::List;
using jinja::Value;

/// `entry` is a template, or a list of named ones.
std::optional<std::string> default_template(const JsonValue& entry) {
  if (!entry.present()) return std::nullopt;
  if (!entry.is_list()) return entry.text();
  for (const JsonValue& named : entry.items()) {
    if (named["name"].text() == "default") return named["template"].text();
  }
  entry.reject("but has no template named \"default\"");
}

size_t common_prefix(const auto& first, const auto& second) {
  return std::ranges::mismatch(first, second).in1 - first.begin();
}

/// The place within `range` where `text` agrees furthest back with the end of `prompt`. It need not
/// start with all of it: templates move the system message, and drop the reasoning of earlier
/// turns.
size_t end_of_prompt(std::string_view text, ByteRange range, std::string_view prompt) {
  if (text.starts_with(prompt) && prompt.size() <= range.end) return prompt.size();
  // Where a prompt ends in something that a finished turn lacks, such as <think>, they part at
  // the start of that tag.
  size_t best = common_prefix(text, prompt);
  const size_t bracket = prompt.substr(0, best).find_last_of("<>");
  if (prompt.find('>', best) < prompt.find('<', best) && bracket != std::string::npos)
    best = bracket;
  best = std::clamp(best, range.begin, range.end);
  size_t longest = 3;  // Less is chance.
  const std::string_view tail = prompt.substr(prompt.size() - std::min<size_t>(prompt.size(), 256));
  for (size_t offset = range.begin; offset <= range.end; ++offset) {
    const std::string_view before = text.substr(0, offset);
    const size_t length =
        std::mismatch(tail.rbegin(), tail.rend(), before.rbegin(), before.rend()).first -
        tail.rbegin();
    if (length > longest) std::tie(best, longest) = std::pair(offset, length);
  }
  return best;
}

}  // namespace

struct ChatTemplate::State {
  /// Everything but the messages and the generation prompt.
  Dict variables(const ChatOptions& options) const {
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
    return result;
  }

  jinja::Output render(const List& messages, Dict variables, bool add_generation_prompt) {
    {
      const std::scoped_lock lock(mutex);
      if (!program) program = jinja::parse_template(text, name);
    }
    variables.set("messages", messages);
    variables.set("add_generation_prompt", add_generation_prompt);
    return jinja::render(*program, variables, name);
  }

  std::string text;
  std::map<std::string, std::string> tokens;
  std::string name;
  std::mutex mutex;
  std::optional<jinja::Node> program;
};

ChatTemplate::ChatTemplate(std::string text, const std::map<std::string, std::string>& tokens,
                           std::string name)
    : state_(std::make_shared<State>()) {
  state_->text = std::move(text);
  state_->tokens = tokens;
  state_->name = std::move(name);
}

std::optional<ChatTemplate> ChatTemplate::find(const ModelSource& source) {
  const std::string name = "the chat template of " + source.name();
  if (source.is_gguf()) {
    const Gguf file(source.gguf_path());
    const GgufValue text = file["tokenizer.chat_template"];
    if (!text.present()) return std::nullopt;
    return ChatTemplate(std::string(text.text()), read_named_tokens(file), name);
  }

  const auto read = [&](const std::string& file) {
    const auto path = source.find(file);
    return path ? JsonValue::read(*path) : JsonValue();
  };
  const JsonValue config = read("tokenizer_config.json");
  std::optional<std::string> text;
  if (const auto path = source.find("chat_template.jinja")) text = read_text_file(*path);
  if (!text) text = default_template(config["chat_template"]);
  if (!text) text = default_template(read("chat_template.json")["chat_template"]);
  if (!text) return std::nullopt;

  std::map<std::string, std::string> tokens;
  for (const JsonValue& file : {config, read("special_tokens_map.json")}) {
    for (const char* role : token_roles) {
      if (file[role].present()) tokens.emplace(role, read_token_text(file[role]));
    }
  }
  return ChatTemplate(*std::move(text), tokens, name);
}

ChatTemplate ChatTemplate::load(const ModelSource& source) {
  if (auto found = find(source)) return *std::move(found);
  fail("{} has no chat template. Use a model that was tuned for chat.", source.name());
}

std::string ChatTemplate::render(std::span<const Message> messages,
                                 const ChatOptions& options) const {
  return state_
      ->render(to_template_messages(messages), state_->variables(options),
               options.add_generation_prompt)
      .text;
}

std::string ChatTemplate::render_json(std::string_view messages, const ChatOptions& options) const {
  return state_
      ->render(parse_template_messages(messages), state_->variables(options),
               options.add_generation_prompt)
      .text;
}

MarkedChat ChatTemplate::mark_json(std::string_view json, const ChatOptions& options) const {
  const List messages = parse_template_messages(json);
  const Dict variables = state_->variables(options);
  auto [text, ranges] = state_->render(messages, variables, false);
  if (!ranges.empty()) return {std::move(text), std::move(ranges)};

  // The template does not mark them. A turn lies around the place where altering its message
  // changes the text: it starts where its prompt ends, and runs through the next end of turn.
  const std::string closing = end_of_turn(options);
  size_t done = 0;
  for (size_t index = 0; index < messages.size(); ++index) {
    if (messages[index]["role"] != "assistant") continue;
    List altered = messages;
    altered[index] = altered_message(messages[index]);
    const std::string other = state_->render(altered, variables, false).text;
    const size_t inside = common_prefix(text, other);
    if (other == text || inside < done) continue;
    altered.resize(index);
    const size_t begin =
        index == 0
            ? inside - std::min(inside, messages[0]["content"].to_string().size())
            : end_of_prompt(text, {done, inside}, state_->render(altered, variables, true).text);
    done = std::min(text.find(closing, inside), text.size());
    done = std::min(done + closing.size(), text.size());
    ranges.push_back({begin, done});
  }
  return {std::move(text), std::move(ranges)};
}

std::string ChatTemplate::end_of_turn(ChatOptions options) const {
  options.add_generation_prompt = false;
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

void ChatTemplate::save(const std::filesystem::path& folder) const {
  make_folders(folder);
  write_file(folder / "chat_template.jinja", state_->text);
}

EncodedChat encode_chat(const Tokenizer& tokenizer, const MarkedChat& chat) {
  const auto encode_to = [&](size_t end) {
    return tokenizer.encode(std::string_view(chat.text).substr(0, end),
                            {.add_special_tokens = false});
  };
  EncodedChat result = {encode_to(chat.text.size())};
  result.by_assistant.resize(result.ids.size());
  // Normalizers move bytes, so a place is found by the tokens of the text before it.
  for (const auto& [begin, end] : chat.assistant_ranges) {
    const std::vector<int32_t> through = encode_to(end);
    const size_t last =
        std::min({common_prefix(result.ids, through) + 1, through.size(), result.ids.size()});
    for (size_t index = common_prefix(result.ids, encode_to(begin)); index < last; ++index) {
      result.by_assistant[index] = true;
    }
  }
  return result;
}

}  // namespace ingot
