#include "formats/text_file.h"

#include <iconv.h>

#include <algorithm>
#include <cerrno>
#include <cstdint>

#include "core/error.h"
#include "formats/impostor.h"

namespace ingot {
namespace {

using namespace std::string_view_literals;

constexpr std::string_view utf8_mark = "\xEF\xBB\xBF";
constexpr size_t piece_bytes = size_t{1} << 20;

/// Takes whole characters from the front of `rest`.
std::string take_utf16(std::string_view& rest, bool is_big_endian, const std::string& name) {
  iconv_t converter = ::iconv_open("UTF-8", is_big_endian ? "UTF-16BE" : "UTF-16LE");
  if (reinterpret_cast<intptr_t>(converter) == -1)
    fail("this system cannot read {}, which is UTF-16", name);
  std::string text(std::min(piece_bytes, 2 * rest.size() + 4), '\0');
  char* from = const_cast<char*>(rest.data());
  char* to = text.data();
  size_t left_bytes = rest.size();
  size_t room_bytes = text.size();
  const int error =
      ::iconv(converter, &from, &left_bytes, &to, &room_bytes) == SIZE_MAX ? errno : 0;
  ::iconv_close(converter);
  if (error == EINVAL) fail("{} is UTF-16 that ends within a character", name);
  if (error == EILSEQ) fail("{} is UTF-16 with half a character in it", name);
  rest.remove_prefix(rest.size() - left_bytes);
  text.resize(text.size() - room_bytes);
  return text;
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
