#include "formats/base64.h"

#include <algorithm>
#include <array>
#include <cstdint>

namespace ingot {
namespace {

constexpr std::string_view digits =
    "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

constexpr auto values = [] {
  std::array<int8_t, 256> table{};
  table.fill(-1);
  for (size_t i = 0; i < digits.size(); ++i) table[digits[i]] = static_cast<int8_t>(i);
  return table;
}();

}  // namespace

std::string to_base64(Bytes bytes) {
  std::string text;
  for (size_t first = 0; first < bytes.size(); first += 3) {
    const size_t count = std::min<size_t>(bytes.size() - first, 3);
    uint32_t bits = 0;
    for (size_t i = 0; i < count; ++i)
      bits |= std::to_integer<uint32_t>(bytes[first + i]) << (16 - 8 * i);
    for (size_t i = 0; i < 4; ++i) text += i <= count ? digits[bits >> (18 - 6 * i) & 63] : '=';
  }
  return text;
}

std::optional<std::string> from_base64(std::string_view text) {
  std::string bytes;
  uint32_t bits = 0;
  int bit_count = 0;
  for (const char letter : text.substr(0, text.find_last_not_of("= \r\n") + 1)) {
    if (letter == ' ' || letter == '\r' || letter == '\n') continue;
    if (values[letter & 0xFF] < 0) return std::nullopt;
    bits = bits << 6 | values[letter & 0xFF];
    bit_count = (bit_count + 6) % 8;
    if (bit_count != 6) bytes += static_cast<char>(bits >> bit_count);
  }
  return bytes;
}

std::optional<std::string> from_data_url(std::string_view url) {
  const size_t comma = url.find(',');
  if (!url.starts_with("data:") || comma == std::string_view::npos ||
      !url.substr(0, comma).ends_with(";base64"))
    return std::nullopt;
  return from_base64(url.substr(comma + 1));
}

}  // namespace ingot
