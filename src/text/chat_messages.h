#pragma once

#include <span>
#include <string_view>

#include "ingot/chat.h"
#include "text/jinja/value.h"

// Messages in the form that templates expect.

namespace ingot {

jinja::List to_template_messages(std::span<const Message> messages);
jinja::List parse_template_messages(std::string_view json);

/// A message that is rendered differently only from the end of its content or of its last call's
/// name onwards.
jinja::Value altered_message(const jinja::Value& message);

}  // namespace ingot
