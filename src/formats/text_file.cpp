#include "formats/text_file.h"

#include <algorithm>

#include "core/error.h"
#include "formats/impostor.h"

namespace ingot {
namespace {

using namespace std::string_view_literals;

constexpr std::string_view utf8_mark = "\xEF\xBB\xBF";
constexpr size_t piece_bytes = size_t{1} << 20;

/// Takes whole characters from the front of `rest`.
std::string take_utf16(std::string_view& rest, bool is_big_endian, const std::string& name) {
  const int high = is_big_endian ? 0 : 1;
  std::u16string units;
  const auto is_half_a_pair = [&] { return (units.back() & 0xFC00) == 0xD800; };
  while (rest.size() >= 2 && (units.size() < piece_bytes / 2 || is_half_a_pair())) {
    units += static_cast<char16_t>((rest[high] & 0xFF) << 8 | (rest[1 - high] & 0xFF));
    rest.remove_prefix(2);
  }
  if (units.empty() || is_half_a_pair()) fail("{} is UTF-16 that ends within a character", name);
  try {
    // The standard library's only conversion that is not deprecated.
    const std::u8string text = Path(units).u8string();
    return {text.begin(), text.end()};
  } catch (const std::runtime_error&) {
    fail("{} is UTF-16 with half a character in it", name);
  }
}

std::string take_bytes(std::string_view& rest) {
  std::string piece(rest.substr(0, piece_bytes));
  rest.remove_prefix(piece.size());
  return piece;
}

void drop_carriage_returns(std::string& text) {
  size_t kept = 0;
  for (size_t i = 0; i < text.size(); ++i) {
    if (text[i] != '\r' || text[i + 1] != '\n') text[kept++] = text[i];
  }
  text.resize(kept);
}

bool has_zeros_in_front(std::string_view bytes) {
  return bytes.substr(0, 16).find('\0') != std::string_view::npos;
}

}  // namespace

bool is_utf16(std::string_view bytes) {
  return bytes.starts_with("\xFF\xFE") || bytes.starts_with("\xFE\xFF");
}

bool is_plain_text(std::string_view bytes) {
  return !is_utf16(bytes) && !bytes.starts_with(utf8_mark) && !has_zeros_in_front(bytes) &&
         bytes.find("\r\n") == std::string_view::npos;
}

void for_each_plain_piece(std::string_view bytes, const std::string& name,
                          const std::function<void(std::string_view)>& use) {
  const bool is_wide = is_utf16(bytes);
  if (is_wide ? bytes.substr(2).starts_with("\0\0"sv) : has_zeros_in_front(bytes)) {
    reject_impostor(bytes, name);
    fail(
        "{} has zero bytes, as UTF-32 does and UTF-16 without a byte order mark. Save it as UTF-8.",
        name);
  }
  std::string_view rest = bytes.substr(is_wide ? 2 : bytes.starts_with(utf8_mark) ? 3 : 0);
  bool holds_return = false;
  while (!rest.empty()) {
    std::string piece = is_wide ? take_utf16(rest, bytes[0] == '\xFE', name) : take_bytes(rest);
    if (holds_return) piece.insert(0, 1, '\r');
    holds_return = piece.ends_with('\r') && !rest.empty();
    if (holds_return) piece.pop_back();
    drop_carriage_returns(piece);
    use(piece);
  }
}

std::string to_plain_text(std::string_view bytes, const std::string& name) {
  std::string text;
  text.reserve(bytes.size());
  for_each_plain_piece(bytes, name, [&](std::string_view piece) { text += piece; });
  return text;
}

std::string read_text_file(const Path& path) {
  const File file(path, File::Mode::read);
  if (file.size_bytes() > max_text_file_bytes) {
    fail("{} has {}; the limit is {}", path.string(), format_bytes(file.size_bytes()),
         format_bytes(max_text_file_bytes));
  }
  const std::string bytes = file.read_to_end();
  reject_impostor(bytes, path.string());
  return to_plain_text(bytes, path.string());
}

}  // namespace ingot
