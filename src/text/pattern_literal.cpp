#include "text/pattern.h"

namespace ingot {

std::string Pattern::literal(std::string_view text) {
  std::string expression;
  for (const char byte : text) {
    if (std::string_view(R"(\^$.|?*+()[]{})").find(byte) != std::string_view::npos)
      expression += '\\';
    expression += byte;
  }
  return expression;
}

}  // namespace ingot
