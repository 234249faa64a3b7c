#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "ingot/chat.h"
#include "text/jinja/syntax.h"

namespace ingot::jinja {

struct Output {
  std::string text;
  std::vector<ByteRange> generations;  ///< What {% generation %} blocks wrote.
};

/// Its time, memory and depth are bounded whatever the template. `name` is for errors.
Output render(const Node& program, const Dict& variables, std::string_view name);

}  // namespace ingot::jinja
