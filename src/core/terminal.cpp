#include "core/terminal.h"

#include "os/console.h"

namespace ingot {

std::string without_controls(std::string_view text) {
  std::string result;
  for (size_t i = 0; i < text.size(); ++i) {
    const bool is_c1 = text[i] == '\xC2' && i + 1 < text.size() && (text[i + 1] & 0xE0) == 0x80;
    const auto code = static_cast<unsigned char>(text[is_c1 ? ++i : i]);
    const bool ends_line = code == '\n' || text.substr(i).starts_with("\r\n");
    if (is_c1 || code == 0x7F || (code < ' ' && code != '\t' && !ends_line)) {
      result += fmt::format("\\u{:04x}", code);
    } else {
      result += text[i];
    }
  }
  return result;
}

std::string fit_for(std::FILE* stream, std::string_view text) {
  return os::is_terminal(stream) ? without_controls(text) : std::string(text);
}

void print_note(std::string_view text) {
  const std::string shown = fit_for(stderr, text);
  std::fwrite(shown.data(), 1, shown.size(), stderr);
}

}  // namespace ingot
