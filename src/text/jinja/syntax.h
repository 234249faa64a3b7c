#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "text/jinja/value.h"

namespace ingot::jinja {

struct Node {
  /// Each comment lists the children.
  enum class Kind {
    literal,
    variable,
    list,         ///< Items.
    tuple,        ///< Items.
    dict,         ///< Keys and values, alternating.
    attribute,    ///< The object.
    item,         ///< The object, the key.
    slice,        ///< The object, start, stop, step.
    call,         ///< The function, arguments.
    filter,       ///< The subject, arguments.
    test,         ///< The subject, arguments.
    keyword,      ///< The value of a named argument, or a parameter's default.
    binary,       ///< Two operands.
    both,         ///< Two operands.
    either,       ///< Two operands.
    negation,     ///< One operand.
    conditional,  ///< The condition, then what is evaluated if it holds and if not.
    capture,      ///< A block, whose output is the value.

    block,       ///< Statements. An expression among them is printed.
    branch,      ///< Conditions and blocks, alternating.
    loop,        ///< The target, the items, a condition on them, the body, the block for no items.
    assignment,  ///< The target, the value.
    macro,       ///< The body, parameters.
    generation,  ///< A block.
    break_loop,
    continue_loop,
  };

  Kind kind = Kind::literal;
  std::string name;  ///< Or an operator's symbol.
  std::vector<Node> children;
  Value value;  ///< A literal's.
  int line = 0;
  int height = 0;
};

/// `name` is for errors.
Node parse_template(std::string_view source, std::string_view name);

}  // namespace ingot::jinja
