#include "text/replies/history.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "core/error.h"
#include "formats/key_list.h"
#include "text/chat_messages.h"
#include "text/jinja/json.h"
#include "text/replies/cursor.h"
#include "text/replies/examples.h"
#include "text/words.h"

namespace ingot::replies {
namespace {

using jinja::Dict;
using jinja::List;
using jinja::Value;

constexpr KeyList known_roles = "system developer user assistant tool function";

bool is_system(const Value& message) {
  return message["role"] == "system" || message["role"] == "developer";
}

std::string joined(const std::string& first, const std::string& second, const char* between) {
  return first + (first.empty() || second.empty() ? "" : between) + second;
}

/// All of them become one, at the start.
void join_systems(List& messages) {
  std::optional<std::string> text;
  std::erase_if(messages, [&](const Value& it) {
    if (is_system(it)) text = joined(text.value_or(""), it["content"].to_string(), "\n\n");
    return is_system(it);
  });
  if (text) messages.insert(messages.begin(), message("system", *text));
}

/// Some templates cannot do without these.
Value described(const Value& tool) {
  if (!tool["function"].is_dict()) return tool;
  Value function = tool["function"];
  if (function["description"].is_absent()) function = with(function, "description", "");
  if (function["parameters"]["properties"].is_absent())
    function = with(function, "parameters", Dict{{"type", "object"}, {"properties", Dict()}});
  return with(tool, "function", function);
}

/// A list of types becomes its first that is not null.
Value with_single_types(const Value& value) {
  if (!value.is_dict()) return value;
  Dict members;
  for (const auto& [key, member] : value.dict()) {
    List types = key == "type" && member.is_list() ? member.list() : List();
    std::erase(types, Value("null"));
    members.set(key, types.empty() ? with_single_types(member) : types[0]);
  }
  return members;
}

Value short_id(const Value& id) {
  if (id.to_string().size() == any_id.size()) return id;
  return fmt::format("{:09x}", static_cast<uint32_t>(std::hash<std::string>()(id.to_string())));
}

/// Clients add members of their own, which a template may print.
Value bare_call(const Value& call) {
  const Value& function = call["function"].is_dict() ? call["function"] : call;
  const Value arguments = function["arguments"].is_absent() ? Dict() : function["arguments"];
  Dict members = {{"type", "function"},
                  {"function", Dict{{"name", function["name"]}, {"arguments", arguments}}}};
  if (!call["id"].is_absent()) members.set("id", call["id"]);
  return members;
}

}  // namespace

History::History(const ChatTemplate& chat_template, const ReplyForm& form, bool has_tools)
    : template_(chat_template),
      calls_(form.calls.value_or(tagged_json_form())),
      has_channels_(form.needs_opening) {
  ChatOptions options{.tools = has_tools ? example_tools() : ""};
  const auto shows = [&](const List& messages, std::string_view words) {
    return mentions(try_render(template_, messages, options), words);
  };
  const Value question = message("user", "Hello");
  // The arguments of a second call are what tells it from its tool.
  const auto call_count = [&](size_t count, std::string_view id) {
    const Value result = with(message("tool", "the_result"), "tool_call_id", id);
    const std::string text = try_render(
        template_,
        {question, with(message("assistant", ""), "tool_calls", example_calls(count, id)), result},
        options);
    if (!mentions(text, "the_result")) return 0;
    return mentions(text, "example_text") +
           (text.find("example_text") != text.rfind("example_text"));
  };
  const Value later = message("system", "the_later_one");
  shows_later_systems_ =
      shows({message("system", "the_first"), question, message("assistant", "Hi"), later, question},
            "the_later_one") &&
      shows({message("system", "the_first"), later, question}, "the_first");
  // DeepSeek's templates, where they show a call, lose its text or add an empty turn.
  shows_calls_ = call_count(1, any_id) > 0 && calls_.trigger != "<｜tool▁calls▁begin｜>";
  shows_several_calls_ = !shows_calls_ || call_count(2, any_id) > 1;
  needs_short_ids_ = shows_calls_ && call_count(1, "a_much_longer_id") == 0;
  shows_results_ =
      shows_calls_ ||
      shows({question, message("assistant", "Hi"), message("tool", "the_result")}, "the_result");
  if (!has_tools) return;
  shows_tools_ = shows({question}, example_description);
  options.tools = R"([{"type": "function", "function": {"name": "bare_tool"}}])";
  needs_descriptions_ = shows_tools_ && !shows({question}, "bare_tool");
  options.tools = replace_all(example_tools(), R"("string")", R"(["string", "null"])");
  needs_single_types_ = shows_tools_ && !shows({question}, example_description);
}

/// Clients and templates have three names for it.
Value History::fit_reasoning(const Value& message) const {
  for (const char* key : {"reasoning_content", "reasoning", "thinking"}) {
    if (!message[key].is_string() || !message[key].is_true()) continue;
    Value result = with(message, "reasoning_content", message[key]);
    std::string reasoning = message[key].string();
    // Harmony's template takes text beside a call as reasoning, and refuses to have both.
    if (has_channels_ && message["tool_calls"].is_list()) {
      reasoning = joined(reasoning, message["content"].to_string(), "\n");
      result = with(result, "content", "");
    }
    return with(result, "thinking", reasoning);
  }
  Dict members;
  for (const auto& [key, value] : message.dict()) {
    if (!value.is_none()) members.set(key, value);
  }
  return members;
}

List History::fit_calls(const List& messages) const {
  List result;
  std::map<std::string, Value> names;
  List waiting;  // Calls that each go before their result, where a turn can show only one.
  for (Value next : messages) {
    if (next["role"] == "tool") {
      const Value id = next["tool_call_id"];
      if (const auto found = names.find(id.to_string());
          found != names.end() && next["name"].is_absent())
        next = with(next, "name", found->second);
      if (needs_short_ids_) next = with(next, "tool_call_id", short_id(id));
      if (!waiting.empty()) {
        auto call = std::ranges::find_if(
            waiting, [&](const Value& it) { return it["id"] == next["tool_call_id"]; });
        if (call == waiting.end()) call = waiting.begin();
        if (result.back()["role"] == "tool") result.push_back(message("assistant", ""));
        result.back() = with(result.back(), "tool_calls", List(1, *call));
        waiting.erase(call);
      }
      if (!shows_results_) next = message("user", next["content"].to_string());
    } else {
      waiting.clear();
    }
    if (next["tool_calls"].is_list()) {
      List calls = next["tool_calls"].list();
      for (Value& call : calls) {
        call = bare_call(call);
        names[call["id"].to_string()] = call["function"]["name"];
        if (needs_short_ids_) call = with(call, "id", short_id(call["id"]));
      }
      if (!shows_calls_) {
        next = message("assistant", next["content"].to_string() + write_calls(calls_, calls));
      } else {
        if (!shows_several_calls_) waiting = calls;
        next = with(next, "tool_calls", shows_several_calls_ ? calls : List(1, calls[0]));
      }
    }
    result.push_back(std::move(next));
  }
  return result;
}

/// Phi's template takes them from the system message, and DeepSeek's leaves them to its text.
void History::add_tools(List& messages, const Value& tools) const {
  if (messages.empty() || !is_system(messages[0]))
    messages.insert(messages.begin(), message("system", ""));
  const std::string list = jinja::to_json(tools);
  if (mentions(template_.text(), "<|/tool|>")) {
    messages[0] = with(messages[0], "tools", list);
    return;
  }
  const std::string text =
      fmt::format("You can call these tools:\n{}\n\nA call looks like this:\n{}", list,
                  write_calls(calls_, example_calls(1, any_id)));
  messages[0] =
      with(messages[0], "content", joined(messages[0]["content"].to_string(), text, "\n\n"));
}

List History::fit(List messages, List& tools, const Tokenizer* escaper) const {
  for (size_t i = 0; i < messages.size(); ++i) {
    const std::string role = messages[i]["role"].string();
    const bool is_its_own = !role.empty() && (mentions(template_.text(), "== '" + role + "'") ||
                                              mentions(template_.text(), "== \"" + role + "\""));
    if (!known_roles.has(role) && !is_its_own) {
      fail(
          "messages[{}] has the role {:?}, but should have system, developer, user, assistant or "
          "tool",
          i, role.substr(0, 80));
    }
    if (role == "function") messages[i] = with(messages[i], "role", "tool");
    if (role == "assistant") messages[i] = fit_reasoning(messages[i]);
  }
  const bool has_later_systems =
      !messages.empty() && std::any_of(messages.begin() + 1, messages.end(), is_system);
  if (has_later_systems && !shows_later_systems_) join_systems(messages);
  if (needs_descriptions_) std::ranges::transform(tools, tools.begin(), described);
  if (needs_single_types_) std::ranges::transform(tools, tools.begin(), with_single_types);
  if (!shows_tools_)
    add_tools(messages, escaper != nullptr ? escaped(tools, *escaper) : Value(tools));
  return fit_calls(messages);
}

}  // namespace ingot::replies
