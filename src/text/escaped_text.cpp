#include "text/escaped_text.h"

namespace ingot {

std::string unescape(std::string_view text) {
  std::string result;
  for (size_t mark = 0; (mark = text.find(escape_mark)) != std::string_view::npos;) {
    result += text.substr(0, mark);
    text.remove_prefix(mark + escape_mark.size());
    if (!text.starts_with(escape_mark)) continue;
    result += escape_mark;
    text.remove_prefix(escape_mark.size());
  }
  return result.append(text);
}

}  // namespace ingot
