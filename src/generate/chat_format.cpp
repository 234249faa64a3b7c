#include "ingot/chat_format.h"

#include <algorithm>
#include <array>
#include <tuple>

#include "core/error.h"
#include "core/terminal.h"
#include "text/chat_messages.h"
#include "text/jinja/json.h"
#include "text/replies/call_grammars.h"
#include "text/replies/examples.h"
#include "text/replies/grammars.h"
#include "text/replies/history.h"
#include "text/replies/plan.h"
#include "text/words.h"

namespace ingot {
namespace {

using jinja::Dict;
using jinja::List;
using replies::mentions;
using Zone = ReplyPlan::Zone;

struct Effort {
  std::string_view name;
  std::string_view level;         // For a template that takes one.
  std::optional<int64_t> budget;  // For any other.
};

constexpr auto efforts = std::to_array<Effort>({{"none", "low", 0},
                                                {"minimal", "low", 512},
                                                {"low", "low", 2048},
                                                {"medium", "medium", 8192},
                                                {"high", "high", {}},
                                                {"xhigh", "high", {}},
                                                {"max", "high", {}}});

/// Null for none.
const Effort* effort_named(const std::string& name) {
  const auto found = std::ranges::find(efforts, name, &Effort::name);
  if (found != efforts.end()) return &*found;
  if (name.empty()) return nullptr;
  fail("the reasoning effort is {:?}, but should be none, minimal, low, medium, high, xhigh or max",
       name.substr(0, 80));
}

/// The caller's own variables come before those that the effort implies.
std::string variables_of(const ChatRequest& request, const Effort* effort) {
  const std::string& given = request.options.variables;
  if (effort == nullptr && !request.enables_reasoning) return given;
  const bool reasons = effort == nullptr || effort->budget != 0;
  Dict variables = {{"enable_thinking", reasons}, {"thinking", reasons}};
  if (effort != nullptr) variables.set("reasoning_effort", effort->level);
  const jinja::Value own =
      jinja::parse_json(given.empty() ? "{}" : given, "the template's variables");
  if (!own.is_dict()) fail("the template's variables should be an object");
  for (const auto& [key, value] : own.dict()) variables.set(key, value);
  return jinja::to_json(variables);
}

/// Takes away a last message that has nothing to continue, and returns the text of any other.
std::string take_beginning(List& messages) {
  if (messages.empty() || messages.back()["role"] != "assistant" ||
      messages.back()["tool_calls"].is_list()) {
    fail("only a last message of the assistant's, without calls, can be continued");
  }
  std::string text = messages.back()["content"].to_string();
  if (text.empty()) messages.pop_back();
  return text;
}

/// A few templates cannot do without tools.
std::optional<std::string> find_end_of_turn(const ChatTemplate& chat_template,
                                            bool has_tools = false) {
  try {
    return chat_template.end_of_turn({.tools = has_tools ? replies::example_tools() : ""});
  } catch (const Error& error) {
    if (!has_tools && mentions(chat_template.text(), "tools"))
      return find_end_of_turn(chat_template, true);
    warn("chats may fail: {}", error.what());
    return std::nullopt;
  }
}

}  // namespace

struct ChatFormat::State {
  State(ChatTemplate own_template, Tokenizer own_tokenizer)
      : chat_template(std::move(own_template)), tokenizer(std::move(own_tokenizer)) {
    add_end_token(tokenizer.eos_id());
    if (!end_of_turn) return;
    add_end_token(tokenizer.find(*end_of_turn));
    for (const bool has_tools : {false, true})
      histories.emplace_back(chat_template, form, has_tools);
    if (form.calls) add_end_token(tokenizer.find(form.calls->end_of_turn));
  }

  void add_end_token(std::optional<int32_t> id) {
    if (id && tokenizer.is_special(*id)) end_tokens.push_back(*id);
  }

  /// A template may open the reasoning for the model, or close it.
  void plan_start(std::span<const int32_t> prompt, std::string_view beginning,
                  ReplyPlan& plan) const {
    const std::string tail = tokenizer.decode(prompt.last(std::min<size_t>(prompt.size(), 64)));
    const bool is_open = beginning.empty()
                             ? trim_end(tail).ends_with(form.reasoning_opening)
                             : trim_start(beginning).starts_with(form.reasoning_opening) &&
                                   !mentions(beginning, form.reasoning_closing);
    plan.has_reasoned = trim_end(tail).ends_with(form.reasoning_closing);
    plan.first_zone = is_open ? Zone::reasoning : beginning.empty() ? Zone::start : Zone::text;
  }

  void plan_reasoning(std::optional<int64_t> budget, ReplyPlan& plan) const {
    if (budget.value_or(0) < 0) fail("the reasoning cannot have a budget of {} tokens", *budget);
    const bool is_open = plan.first_zone == Zone::reasoning;
    const bool may_open = reasons && plan.first_zone == Zone::start && !plan.has_reasoned;
    if (is_open || may_open) {
      plan.reasoning_budget = budget;
      plan.reasoning_closing = reasoning_closing;
    }
    if (may_open && budget != 0) {
      plan.reasoning_opening = reasoning_opening;
    } else if (plan.is_held) {
      plan.form.reasoning_opening.clear();
    }
  }

  ChatTemplate chat_template;
  Tokenizer tokenizer;
  // A template that fails on the simplest conversation is not studied, as each try may take long.
  std::optional<std::string> end_of_turn = find_end_of_turn(chat_template);
  replies::ReplyForm form = replies::learn_form(end_of_turn ? chat_template : ChatTemplate(""));
  bool reasons = mentions(chat_template.text(), form.reasoning_closing) ||
                 tokenizer.find(form.reasoning_closing).has_value();
  std::vector<replies::History> histories;  // Without tools and with them, if it is studied.
  Grammar reasoning_opening =
      replies::opening_grammar(form, {&form.reasoning_opening, 1}, tokenizer);
  Grammar reasoning_closing = replies::exact_grammar(form.reasoning_closing, tokenizer);
  std::optional<Grammar> text_opening =
      form.needs_opening
          ? std::optional(replies::opening_grammar(form, form.text_openings, tokenizer))
          : std::nullopt;
  replies::CallGrammars call_grammars{form, tokenizer};
  std::vector<int32_t> end_tokens;
};

ChatFormat::ChatFormat(ChatTemplate chat_template, Tokenizer tokenizer)
    : state_(std::make_shared<State>(std::move(chat_template), std::move(tokenizer))) {}

PreparedChat ChatFormat::prepare(const ChatRequest& request, GenerateOptions options) const {
  State& state = *state_;
  ChatOptions chat = request.options;
  for (const Percept& percept : options.percepts)
    chat.media.push_back({percept.mark, percept.text});
  const Effort* effort = effort_named(request.reasoning_effort);
  chat.variables = variables_of(request, effort);
  const jinja::Value given_tools =
      jinja::parse_json(chat.tools.empty() ? "[]" : chat.tools, "tools");
  if (!given_tools.is_list()) fail("tools should be a list");
  List tools = given_tools.list();
  if (!tools.empty() && !state.form.calls)
    fail("this model's chat template has no way to call tools");
  if (tools.empty() && request.requires_call) fail("a call is required, but there are no tools");

  List messages = parse_template_messages(request.messages);
  const std::string beginning = chat.continue_final_message ? take_beginning(messages) : "";
  chat.continue_final_message = !beginning.empty();
  if (!state.histories.empty()) {
    messages = state.histories[tools.empty() ? 0 : 1].fit(
        std::move(messages), tools, chat.parse_special ? nullptr : &state.tokenizer);
  }
  chat.tools = jinja::to_json(tools);
  std::vector<int32_t> prompt =
      state.chat_template.encode_json(state.tokenizer, jinja::to_json(messages), chat);

  if (request.requires_call) options.grammar.reset();
  ReplyPlan plan{.form = state.form,
                 .allows_several = request.tool_choice.allows_several,
                 .is_held = request.requires_call || options.grammar.has_value()};
  state.plan_start(prompt, beginning, plan);
  if (plan.is_held && plan.first_zone == Zone::text)
    fail("a message that is continued cannot be held to a format, or to a call");
  std::optional<int64_t> budget = request.reasoning_budget;
  if (effort != nullptr && (effort->budget == 0 ||
                            (!budget && !mentions(state.chat_template.text(), "reasoning_effort"))))
    budget = effort->budget;
  // Text that is held to a format has no room for reasoning within it.
  plan.is_inline = request.inlines_reasoning && !plan.is_held;
  state.plan_reasoning(request.inlines_reasoning && plan.is_held ? 0 : budget, plan);
  if (!request.requires_call) plan.text_opening = state.text_opening;
  if (tools.empty()) {
    plan.form.calls.reset();
  } else {
    const bool has_trigger = plan.is_held || plan.form.calls->trigger.empty();
    std::tie(plan.tools, plan.calls) = state.call_grammars.find(
        request.options.tools, request.tool_choice.name, {plan.allows_several, has_trigger});
  }

  options.starts_text = beginning.empty();
  options.end_tokens.insert(options.end_tokens.end(), state.end_tokens.begin(),
                            state.end_tokens.end());
  options.plan = std::make_shared<ReplyPlan>(std::move(plan));
  return {std::move(prompt), std::move(options)};
}

}  // namespace ingot
