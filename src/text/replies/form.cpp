#include "text/replies/form.h"

#include <fmt/ranges.h>

#include "text/jinja/json.h"

namespace ingot::replies {
namespace {

using jinja::Value;

std::string write_arguments(const CallForm& form, const Value& arguments) {
  if (form.notation == Notation::json || form.notation == Notation::bare_keys)
    return spell(form, arguments);
  std::vector<std::string> parts;
  for (const auto& [key, value] : arguments.dict()) {
    parts.push_back(form.notation == Notation::python
                        ? key.string() + "=" + spell(form, value)
                        : form.key_opening + key.string() + form.value_opening +
                              spell(form, value) + form.value_closing);
  }
  return form.notation == Notation::python ? fmt::format("({})", fmt::join(parts, ", "))
                                           : fmt::to_string(fmt::join(parts, ""));
}

std::string with_bare_keys(const CallForm& form, const Value& value) {
  if (value.is_string()) return form.value_opening + value.string() + form.value_closing;
  if (!value.is_list() && !value.is_dict()) return jinja::to_json(value);
  std::vector<std::string> parts;
  for (const Value& item : value.items()) {
    parts.push_back(value.is_list()
                        ? with_bare_keys(form, item)
                        : item.string() + ":" + with_bare_keys(form, value[item.string()]));
  }
  return value.is_list() ? fmt::format("[{}]", fmt::join(parts, ","))
                         : fmt::format("{{{}}}", fmt::join(parts, ","));
}

}  // namespace

CallForm tagged_json_form() {
  return {.trigger = "<tool_call>",
          .leads = {"\n{\"name\": \""},
          .middles = {R"(", "arguments": )"},
          .tail = "}\n</tool_call>",
          .joint = "\n<tool_call>\n{\"name\": \""};
}

std::string spell(const CallForm& form, const Value& value) {
  if (form.notation == Notation::bare_keys) return with_bare_keys(form, value);
  if (form.notation == Notation::tags && value.is_string()) return value.string();
  if (form.notation == Notation::python && !value.is_string()) return value.repr();
  return jinja::to_json(value);
}

std::string write_calls(const CallForm& form, const jinja::List& calls) {
  std::string text;
  for (const Value& call : calls) {
    const Value& function = call["function"];
    const Value arguments = function["arguments"].is_dict() ? function["arguments"] : jinja::Dict();
    const std::string opening = form.trigger + form.leads[0];
    text += text.empty() ? opening : form.joint.value_or(form.closing + "\n" + opening);
    text += function["name"].string() + form.middles[0] + write_arguments(form, arguments);
    text += form.tail;
  }
  return text + form.closing;
}

}  // namespace ingot::replies
