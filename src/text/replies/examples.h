#pragma once

#include <string>
#include <string_view>

#include "ingot/chat.h"
#include "text/jinja/value.h"

// A small conversation, from whose renderings a template's ways are learnt.

namespace ingot::replies {

constexpr std::string_view first_name = "example_function";
constexpr std::string_view second_name = "another_function";
constexpr std::string_view example_arguments =
    R"({"example_key": "example_text", "other_key": "other_text"})";
constexpr std::string_view example_description = "An example of a tool";

/// Both tools, as a JSON list.
std::string example_tools();
/// One call or two.
jinja::List example_calls(size_t count, std::string_view id);

jinja::Value message(std::string_view role, std::string_view content);

/// Empty if the template refuses them.
std::string try_render(const ChatTemplate& chat_template, const jinja::List& messages,
                       const ChatOptions& options);

inline bool mentions(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

}  // namespace ingot::replies
