#include "text/replies/examples.h"

#include "ingot/error.h"
#include "text/jinja/json.h"

namespace ingot::replies {

using jinja::Dict;
using jinja::List;
using jinja::Value;

std::string example_tools() {
  const Dict text = {{"type", "string"}, {"description", "A text"}};
  const Dict parameters = {{"type", "object"},
                           {"properties", Dict{{"example_key", text}, {"other_key", text}}},
                           {"required", List(1, "example_key")}};
  List tools;
  for (const std::string_view name : {first_name, second_name}) {
    const Dict function = {
        {"name", name}, {"description", example_description}, {"parameters", parameters}};
    tools.emplace_back(Dict{{"type", "function"}, {"function", function}});
  }
  return jinja::to_json(tools);
}

List example_calls(size_t count, std::string_view id) {
  List calls;
  for (size_t i = 0; i < count; ++i) {
    const Dict function = {{"name", i == 0 ? first_name : second_name},
                           {"arguments", jinja::parse_json(example_arguments, "an example")}};
    calls.emplace_back(Dict{{"id", id}, {"type", "function"}, {"function", function}});
  }
  return calls;
}

Value message(std::string_view role, std::string_view content) {
  return Dict{{"role", role}, {"content", content}};
}

std::string try_render(const ChatTemplate& chat_template, const List& messages,
                       const ChatOptions& options) {
  try {
    return chat_template.render_json(jinja::to_json(messages), options);
  } catch (const Error&) {
    return {};
  }
}

}  // namespace ingot::replies
