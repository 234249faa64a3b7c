#pragma once

#include <span>
#include <string_view>

#include "ingot/chat.h"
#include "text/jinja/value.h"

// Messages in the form that templates expect.

namespace ingot {

jinja::List to_template_messages(std::span<const Message> messages);
jinja::List parse_template_messages(std::string_view json);

/// Of the pictures and sounds in messages that have been prepared.
size_t media_count(const jinja::List& messages);

/// A copy of an object with one member set.
jinja::Value with(const jinja::Value& object, std::string_view key, jinja::Value value);

/// With every string in it escaped.
jinja::Value escaped(const jinja::Value& value, const Tokenizer& tokenizer);
/// Only the system's and the assistant's own texts keep their control tokens.
jinja::List escaped_messages(jinja::List messages, const Tokenizer& tokenizer);

}  // namespace ingot
