#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "text/chat_messages.h"
#include "text/replies/examples.h"
#include "text/replies/form.h"
#include "text/replies/literal_reader.h"
#include "text/replies/reader.h"
#include "text/utf8.h"
#include "text/words.h"

namespace ingot::replies {
namespace {

constexpr size_t none = std::string_view::npos;

/// Of the tag, such as <tool_call> or [TOOL_CALLS], or else the character, that starts `text`.
size_t atom_size(std::string_view text) {
  const size_t end = text[0] == '<' ? text.find_first_of("<> \n", 1)
                                    : text.find_first_not_of("ABCDEFGHIJKLMNOPQRSTUVWXYZ_/", 1);
  const bool is_tag =
      end != none && end > 1 &&
      ((text[0] == '<' && text[end] == '>') || (text[0] == '[' && text[end] == ']'));
  return is_tag ? end + 1 : first_character(text).size_bytes;
}

std::vector<std::string_view> atoms_of(std::string_view text) {
  std::vector<std::string_view> atoms;
  for (Cursor at{text}; !at.rest.empty();) atoms.push_back(at.take_bytes(atom_size(at.rest)));
  return atoms;
}

/// The bytes that two texts have in common at one end, in whole atoms.
size_t shared_size(std::string_view first, std::string_view second, bool at_end) {
  std::array lists{atoms_of(first), atoms_of(second)};
  if (at_end) std::ranges::for_each(lists, std::ranges::reverse);
  size_t size = 0;
  for (size_t i = 0; i < std::min(lists[0].size(), lists[1].size()); ++i) {
    if (lists[0][i] != lists[1][i]) break;
    size += lists[0][i].size();
  }
  return size;
}

/// Takes all up to `word`, and that too; or if it is not there, all.
std::string_view take_through(std::string_view& rest, std::string_view word) {
  const std::string_view before = rest.substr(0, rest.find(word));
  rest.remove_prefix(std::min(rest.size(), before.size() + word.size()));
  return before;
}

/// From what follows a name, takes the middle and the arguments.
void learn_arguments(std::string_view& rest, CallForm& form) {
  std::string_view after = rest;
  const std::string_view before = take_through(after, "example_key");
  const std::string_view value_opening = take_through(after, "example_text");
  const size_t bracket = before.find_last_of("{(");
  if (bracket == none) {
    const std::string_view between = take_through(after, "other_key");
    const size_t size = shared_size(before, between, true);
    form.notation = Notation::tags;
    form.middles = {std::string(before.substr(0, before.size() - size))};
    form.key_opening = before.substr(before.size() - size);
    form.value_opening = value_opening;
    form.value_closing = between.substr(0, between.size() - size);
    take_through(after, "other_text" + form.value_closing);
    rest = after;
    return;
  }
  form.middles = {std::string(before.substr(0, bracket))};
  if (before[bracket] == '(') form.notation = Notation::python;
  if (before.ends_with('{')) {
    form.notation = Notation::bare_keys;
    form.value_opening = form.value_closing = trim(replace_all(value_opening, ":", ""));
  }
  Cursor at{rest.substr(bracket), true};
  std::string json;
  LiteralReader(form.value_opening).read(at, json);
  rest = at.rest;
}

/// Models stray from their templates in a few known ways.
void add_spellings(CallForm& form) {
  const std::string middle = form.middles[0];
  if (const size_t id = middle.find(any_id); id != none && !form.is_object())
    form.middles.push_back(middle.substr(id + any_id.size()));
  if (!form.is_object() || !form.trigger.empty()) return;
  form.leads.push_back(replace_all(form.leads[0], "{", R"({"type": "function", )"));
  for (size_t i = 0; i < 2; ++i) form.leads.push_back(std::string(python_tag) + form.leads[i]);
}

bool reads_back(const CallForm& form, std::string_view text, size_t count) {
  const ParsedReply reply = read_whole({.calls = form}, text);
  return reply.content.empty() && reply.calls.size() == count &&
         reply.calls.back().name == (count == 1 ? first_name : second_name) &&
         reply.calls.back().arguments == example_arguments;
}

/// From what is written for one call, and for two if there can be two.
std::optional<CallForm> from_examples(std::string_view one, std::string_view two) {
  CallForm form;
  std::string_view after = one;
  const std::string_view before = trim_start(take_through(after, first_name));
  learn_arguments(after, form);
  if (form.notation == Notation::tags &&
      std::ranges::any_of(std::array{form.key_opening, form.value_opening, form.value_closing},
                          [](const std::string& mark) { return trim(mark).empty(); })) {
    return std::nullopt;
  }
  form.trigger = before.substr(0, before.starts_with('<') || before.starts_with('[')
                                      ? std::max(atom_size(before), size_t{1})
                                      : 0);
  if (form.trigger.size() <= 1) form.trigger = before.substr(0, before.find_first_of("[{\" \n"));
  form.leads = {std::string(before.substr(form.trigger.size()))};
  add_spellings(form);
  form.has_late_id = mentions(after, late_id);
  form.tail = replace_all(trim_end(after), late_id, "");
  if (!reads_back(form, one, 1)) return std::nullopt;
  if (!mentions(two, second_name)) return form;

  CallForm several = form;
  take_through(two, first_name);
  learn_arguments(two, several);
  const std::string between = replace_all(take_through(two, second_name), late_id, "");
  const size_t size = shared_size(form.tail, between, false);
  several.middles = form.middles;
  several.tail = form.tail.substr(0, size);
  several.closing = form.tail.substr(size);
  several.joint = between.substr(size);
  const std::string both = write_calls(several, example_calls(2, any_id));
  return reads_back(several, both, 2) ? several : form;
}

struct Example {
  std::string calls;
  std::string end_of_turn;
};

/// What the assistant writes to make so many calls: where its turn differs from one of text.
Example render_example(const ChatTemplate& chat_template, const ReplyForm& form, size_t count) {
  constexpr std::string_view words = "the_probe_reply";
  const ChatOptions options = {.add_generation_prompt = false, .tools = example_tools()};
  const auto render = [&](const jinja::Value& reply) {
    return try_render(chat_template, {message("user", "Hello"), reply}, options);
  };
  const std::string spoken = render(message("assistant", words));
  const std::string called =
      render(with(message("assistant", ""), "tool_calls", example_calls(count, any_id)));
  std::string_view ending = spoken;
  const std::string_view start = take_through(ending, words);
  std::string_view text = trim(std::string_view(called).substr(shared_size(start, called, false)));
  if (mentions(text, form.reasoning_closing)) take_through(text, form.reasoning_closing);
  if (!mentions(text, "example_text")) return {};
  ending = trim(ending);
  if (ending.empty()) return {std::string(text)};
  if (mentions(text, ending)) return {std::string(take_through(text, ending))};
  const std::string_view last = atoms_of(text).back();
  return {std::string(text.substr(0, text.size() - last.size())), std::string(last)};
}

/// Some templates only tell the model how to call, or show a call in too few cases to learn from.
std::optional<CallForm> described_form(std::string_view text) {
  const auto listed = [](std::string trigger, const std::string& closing) {
    CallForm form = tagged_json_form();
    form.trigger = std::move(trigger);
    form.leads = {R"([{"name": ")"};
    form.tail = "}";
    form.joint = R"(, {"name": ")";
    form.closing = "]" + closing;
    return form;
  };
  if (mentions(text, "<|tool_call|> followed by a JSON list")) return listed("<|tool_call|>", "");
  if (mentions(text, "<|/tool|>")) return listed("<|tool_call|>", "<|/tool_call|>");
  if (mentions(text, "<|tool_list_start|>") || mentions(text, "List of tools: [")) {
    return CallForm{.trigger = "<|tool_call_start|>",
                    .leads = {"["},
                    .middles = {""},
                    .joint = ", ",
                    .closing = "]<|tool_call_end|>",
                    .notation = Notation::python};
  }
  if (mentions(text, "<｜tool▁calls▁begin｜>")) {
    const bool is_fenced = mentions(text, "```json");
    const std::string lead =
        is_fenced ? "<｜tool▁call▁begin｜>function<｜tool▁sep｜>" : "<｜tool▁call▁begin｜>";
    return CallForm{.trigger = "<｜tool▁calls▁begin｜>",
                    .leads = {lead},
                    .middles = {is_fenced ? "\n```json\n" : "<｜tool▁sep｜>"},
                    .tail = is_fenced ? "\n```<｜tool▁call▁end｜>" : "<｜tool▁call▁end｜>",
                    .joint = is_fenced ? "\n" + lead : lead,
                    .closing = "<｜tool▁calls▁end｜>"};
  }
  if (mentions(text, "</tool_call>")) return tagged_json_form();
  return std::nullopt;
}

/// Harmony, where each part is a message with a header. Its models write several kinds of header,
/// and mostly not their template's.
ReplyForm channel_form() {
  CallForm calls{.leads = {"<|channel|>commentary to=functions.", " to=functions.",
                           "<|channel|>analysis to=functions."},
                 .end_of_turn = "<|call|>"};
  for (const char* channel : {"", "<|channel|>commentary"}) {
    for (const char* type : {" <|constrain|>json", " json", " code", ""})
      calls.middles.push_back(fmt::format("{}{}<|message|>", channel, type));
  }
  return {.reasoning_opening = "<|channel|>analysis<|message|>",
          .reasoning_closing = "<|end|>",
          .text_openings = {"<|channel|>final<|message|>", "<|channel|>commentary<|message|>",
                            "<|channel|>final <|constrain|>json<|message|>",
                            "<|channel|>final <|constrain|>JSON<|message|>"},
          .text_closing = "<|end|>",
          .resumption = "<|start|>assistant",
          .needs_opening = true,
          .calls = calls};
}

}  // namespace

ReplyForm learn_form(const ChatTemplate& chat_template) {
  const std::string& text = chat_template.text();
  if (mentions(text, "<|channel|>analysis")) return channel_form();
  ReplyForm form{"<think>", "</think>"};
  for (const auto& [opening, closing] :
       {std::pair("<|channel>thought", "<channel|>"), std::pair("[THINK]", "[/THINK]")}) {
    if (mentions(text, closing)) form = {opening, closing};
  }
  if (mentions(text, "<response></response>")) {
    form.text_openings = {"<response>"};
    form.text_closing = "</response>";
  }
  const Example one = render_example(chat_template, form, 1);
  if (one.calls.empty()) {
    form.calls = described_form(text);
    return form;
  }
  form.calls = from_examples(one.calls, render_example(chat_template, form, 2).calls);
  if (form.calls) form.calls->end_of_turn = one.end_of_turn;
  return form;
}

}  // namespace ingot::replies
