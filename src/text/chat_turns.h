#pragma once

#include <functional>

#include "ingot/chat.h"
#include "text/jinja/interpreter.h"

namespace ingot {

/// A template with all its variables but these.
using RenderChat = std::function<jinja::Output(
    const jinja::List& messages, const jinja::Value& tools, bool add_generation_prompt)>;

/// Finds the assistant's turns in a conversation's text, and what the text leaves out, from a few
/// renderings however long it is. `closing` gives what ends a turn.
MarkedChat find_turns(const RenderChat& render, const jinja::List& messages,
                      const jinja::Value& tools, const std::function<std::string()>& closing);

}  // namespace ingot
