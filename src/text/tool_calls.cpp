#include "ingot/tool_calls.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cctype>

#include "core/error.h"
#include "text/grammar/gbnf.h"
#include "text/grammar/schema.h"
#include "text/jinja/json.h"
#include "text/words.h"

namespace ingot {
namespace {

using jinja::Dict;
using jinja::List;
using jinja::Value;

constexpr size_t none = std::string_view::npos;

constexpr std::string_view example_name = "example_function";
constexpr std::string_view example_arguments = R"({"example_key": 1})";
constexpr std::string_view example_id = "example01";  // Mistral insists on nine characters.
constexpr std::string_view example_tools =
    R"([{"type": "function", "function": {"name": "example_function", "description": "An example",
        "parameters": {"type": "object", "required": ["example_key"],
        "properties": {"example_key": {"type": "integer", "description": "A key"}}}}}])";

/// Llama 3 may put this before a bare call, although its template does not.
constexpr std::string_view python_tag = "<|python_tag|>";

/// What the assistant writes to make so many calls, or nothing if the template refuses them.
std::string render_example(const ChatTemplate& chat_template, size_t call_count) {
  const Dict function = {{"name", example_name}, {"arguments", example_arguments}};
  const Dict call = {{"id", example_id}, {"type", "function"}, {"function", function}};
  const List messages = {Dict{{"role", "user"}, {"content", "Hello"}},
                         Dict{{"role", "assistant"}, {"tool_calls", List(call_count, call)}}};
  try {
    const MarkedChat chat =
        chat_template.mark_json(jinja::to_json(messages), {.tools = std::string(example_tools)});
    if (chat.assistant_ranges.empty()) return {};
    const auto [begin, end] = chat.assistant_ranges.back();
    std::string text = chat.text.substr(begin, end - begin);
    text = text.substr(0, text.rfind(chat_template.end_of_turn()));
    constexpr std::string_view end_of_thought = "</think>";
    const size_t thought = text.find(end_of_thought);
    return thought == none ? text
                           : std::string(trim_start(
                                 std::string_view(text).substr(thought + end_of_thought.size())));
  } catch (const Error&) {
    return {};
  }
}

/// Some templates, such as Granite 3's, only tell the model how to call, and never show a call.
std::string described_example(const ChatTemplate& chat_template) {
  const std::string call =
      fmt::format(R"({{"name": "{}", "arguments": {}}})", example_name, example_arguments);
  const std::string& text = chat_template.text();
  if (text.find("<|tool_call|> followed by a JSON list") != none)
    return "<|tool_call|>[" + call + "]";
  return text.find("</tool_call>") != none ? "<tool_call>\n" + call + "\n</tool_call>" : "";
}

/// Takes `mark` from the front of `rest`, ignoring white space around the one and before the other.
bool take_mark(std::string_view& rest, std::string_view mark) {
  if (trim(mark).empty()) return true;
  if (!trim_start(rest).starts_with(trim(mark))) return false;
  rest = trim_start(rest).substr(trim(mark).size());
  return true;
}

/// Takes the JSON object or list at the front of `rest`. Undefined if there is none.
Value take_json(std::string_view& rest) {
  const std::string_view text = trim_start(rest);
  bool in_string = false;
  for (size_t end = 0, depth = 0; end < text.size() && (end == 0 || depth > 0);) {
    const char letter = text[end++];
    if (letter == '"') in_string = !in_string;
    if (in_string && letter == '\\') ++end;
    if (!in_string && (letter == '{' || letter == '[')) ++depth;
    if (in_string || (letter != '}' && letter != ']') || depth-- != 1) continue;
    rest = text.substr(end);
    try {
      return jinja::parse_json(text.substr(0, end), "a tool call");
    } catch (const Error&) {
      break;
    }
  }
  return {};
}

std::string_view take_name(std::string_view& rest) {
  const auto end = std::ranges::find_if(rest, [](unsigned char letter) {
    return std::isalnum(letter) == 0 && letter != '_' && letter != '-' && letter != '.';
  });
  const std::string_view name = rest.substr(0, end - rest.begin());
  rest.remove_prefix(name.size());
  return name;
}

/// Models mix up the two names for the arguments, whichever their template has.
std::optional<ToolCall> to_call(const Value& object) {
  const Value arguments =
      object["arguments"].is_dict() ? object["arguments"] : object["parameters"];
  if (!object["name"].is_string() || !arguments.is_dict()) return std::nullopt;
  return ToolCall{object["name"].string(), jinja::to_json(arguments),
                  object["id"].is_string() ? object["id"].string() : ""};
}

/// GBNF for a text of the template's, in which special tokens are named by id.
std::string marker_gbnf(std::string_view text, const Tokenizer& tokenizer) {
  std::string gbnf;
  for (const int32_t id : tokenizer.encode(text, {.add_special_tokens = false})) {
    const size_t found = tokenizer.is_special(id) ? text.find(tokenizer.token_bytes(id)) : none;
    if (found == none) continue;
    gbnf += fmt::format("{} <[{}]> ", grammar::literal_gbnf(text.substr(0, found)), id);
    text.remove_prefix(found + tokenizer.token_bytes(id).size());
  }
  return gbnf + grammar::literal_gbnf(text);
}

}  // namespace

std::optional<ToolCallFormat> ToolCallFormat::from_example(std::string_view text) {
  const size_t name = text.find(example_name);
  if (name == none) return std::nullopt;
  const size_t brace = text.rfind('{', name);
  const size_t begin = brace != none ? brace : text.find('{', name);
  if (begin == none) return std::nullopt;
  std::string_view after = text.substr(begin);
  const Value object = take_json(after);

  ToolCallFormat format;
  std::string_view before = text.substr(0, std::min(begin, name));
  if (begin > name) {
    format.middle_ = text.substr(0, begin).substr(name + example_name.size());
    if (trim(before).empty()) return std::nullopt;
  } else {
    format.arguments_key_ = object["parameters"].is_dict() ? "parameters" : "arguments";
    format.is_list_ = trim_end(before).ends_with('[') && take_mark(after, "]");
    if (format.is_list_) before = before.substr(0, before.rfind('['));
  }
  format.opening_ = before;
  format.closing_ = trim_end(after);
  const std::vector<ToolCall> calls = format.parse(text).calls;
  if (calls.size() != 1 || calls[0].name != example_name || calls[0].arguments != example_arguments)
    return std::nullopt;
  return format;
}

std::optional<ToolCallFormat> ToolCallFormat::detect(const ChatTemplate& chat_template) {
  const std::string one = render_example(chat_template, 1);
  if (one.find(example_name) == none) return from_example(described_example(chat_template));
  std::optional<ToolCallFormat> format = from_example(one);
  if (!format || format->is_list_) return format;

  const std::string two = render_example(chat_template, 2);
  const size_t size = trim_end(one).size();
  if (format->parse(two).calls.size() == 2 && trim_end(two).size() >= 2 * size) {
    format->separator_ = two.substr(size, trim_end(two).size() - 2 * size);
  }
  return format;
}

std::optional<ToolCall> ToolCallFormat::read_named_call(std::string_view& rest) const {
  rest = trim_start(rest);
  ToolCall call = {std::string(take_name(rest))};
  std::string_view middle = middle_;
  if (const size_t id = middle.find(example_id); id != none) {
    if (take_mark(rest, middle.substr(0, id))) call.id = take_name(rest);
    middle.remove_prefix(id + example_id.size());
  }
  const Value arguments = take_mark(rest, middle) ? take_json(rest) : Value();
  if (call.name.empty() || !arguments.is_dict()) return std::nullopt;
  call.arguments = jinja::to_json(arguments);
  return call;
}

bool ToolCallFormat::read_calls(std::string_view& rest, std::vector<ToolCall>& calls) const {
  const auto add = [&](const std::optional<ToolCall>& call) {
    if (call) calls.push_back(*call);
    return call.has_value();
  };
  if (arguments_key_.empty()) {
    if (!add(read_named_call(rest))) return false;
  } else {
    const Value json = take_json(rest);
    const List objects = json.is_list() && json.is_true() ? json.list() : List(1, json);
    for (const Value& object : objects) {
      if (!add(to_call(object))) return false;
    }
  }
  return take_mark(rest, closing_) || trim(rest).empty();
}

ParsedReply ToolCallFormat::parse(std::string_view reply) const {
  const std::string_view opening = trim(opening_);
  ParsedReply result;
  std::string_view rest = reply;
  if (opening.empty()) take_mark(rest, python_tag);
  for (size_t found = 0; !trim(rest).empty() && (found = rest.find(opening)) != none;) {
    result.content += trim_end(rest.substr(0, found));
    rest.remove_prefix(found + opening.size());
    if (!read_calls(rest, result.calls)) return {std::string(reply)};
  }
  if (result.calls.empty()) return {std::string(reply)};
  result.content += trim_end(rest);
  return result;
}

size_t ToolCallFormat::streamable_size(std::string_view reply) const {
  const std::string_view opening = trim(opening_);
  if (opening.empty()) {
    const std::string_view start = trim_start(reply).substr(0, python_tag.size());
    return python_tag.starts_with(start) || start[0] == '{' || start[0] == '[' ? 0 : reply.size();
  }
  size_t end = reply.find(opening);
  if (end == none) {
    end = reply.size() - std::min(reply.size(), opening.size());
    while (!opening.starts_with(reply.substr(end))) ++end;
  }
  return trim_end(reply.substr(0, end)).size();
}

Grammar ToolCallFormat::grammar(std::string_view tools, const Tokenizer& tokenizer,
                                const ToolChoice& choice) const {
  using grammar::literal_gbnf;
  const Value list = jinja::parse_json(tools, "tools");
  if (!list.is_list() || !list.is_true()) fail("tools should be a list of one or more");
  const size_t id = middle_.find(example_id);
  std::string middle = marker_gbnf(middle_.substr(0, id), tokenizer);
  if (id != none)
    middle += " [a-zA-Z0-9]{9} " + marker_gbnf(middle_.substr(id + example_id.size()), tokenizer);

  grammar::SchemaCompiler compiler;
  std::vector<std::string> calls;
  for (const Value& tool : list.list()) {
    const Value function = tool["function"].is_dict() ? tool["function"] : tool;
    const Value name = function["name"];
    if (!name.is_string()) fail("a tool has no name");
    if (!choice.name.empty() && name != choice.name) continue;
    std::string arguments = literal_gbnf("{}");
    if (function["parameters"].is_dict()) {
      Dict schema = function["parameters"].dict();
      schema.set("type", "object");
      arguments = compiler.add(schema);
    }
    calls.push_back(
        arguments_key_.empty()
            ? fmt::format("{} {} {}", literal_gbnf(name.string()), middle, arguments)
            : fmt::format(R"({} {} "}}")",
                          literal_gbnf(fmt::format(R"({{"name": {}, "{}": )", jinja::to_json(name),
                                                   arguments_key_)),
                          arguments));
  }
  if (calls.empty()) fail("there is no tool named {:?}", choice.name);

  const std::string list_rule =
      fmt::format(R"("[" call {} "]")", choice.allows_several ? R"((", " call)*)" : "");
  const std::string more = choice.allows_several && separator_
                               ? fmt::format("({} group)*", literal_gbnf(*separator_))
                               : "";
  return Grammar::from_gbnf(
      fmt::format("root ::= group {}\ngroup ::= {} {} {}\ncall ::= {}\n{}", more,
                  marker_gbnf(opening_, tokenizer), is_list_ ? list_rule : "call",
                  marker_gbnf(closing_, tokenizer), fmt::join(calls, " | "), compiler.rules()));
}

}  // namespace ingot
