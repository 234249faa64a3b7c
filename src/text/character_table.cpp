// A table has the size in bytes of a trie, the trie as a double array of 32-bit units, and the
// replacements, each ended by a zero.

#include "text/character_table.h"

#include <cstdint>
#include <cstring>
#include <optional>

#include "core/error.h"
#include "text/pattern.h"
#include "text/utf8.h"

namespace ingot {
namespace {

// Longer clusters of characters are looked up a character at a time.
constexpr size_t max_cluster_bytes = 5;

[[noreturn]] void reject() { fail("the tokenizer's precompiled_charsmap is damaged"); }

uint32_t word_at(std::string_view table, size_t index) {
  uint32_t word = 0;
  if (index >= table.size() / sizeof word) reject();
  std::memcpy(&word, &table[index * sizeof word], sizeof word);
  return word;
}

/// What stands for the shortest start of `text` that the table has.
std::optional<std::string_view> look_up(std::string_view table, std::string_view text) {
  const auto unit_at = [&](size_t index) { return word_at(table, index + 1); };
  const auto offset_of = [](uint32_t unit) { return unit >> 10 << (unit >> 6 & 8); };
  size_t node = offset_of(unit_at(0));
  for (const char letter : text) {
    const uint32_t label = letter & 0xFF;
    const uint32_t unit = unit_at(node ^ label);
    if (label == 0 || (unit & 0x800000FF) != label) break;
    node ^= label ^ offset_of(unit);
    if ((unit & 0x100) == 0) continue;
    const uint64_t start = uint64_t{4} + word_at(table, 0) + (unit_at(node) & 0x7FFFFFFF);
    if (start >= table.size()) reject();
    const std::string_view rest = table.substr(start);
    return rest.substr(0, rest.find('\0'));
  }
  return std::nullopt;
}

}  // namespace

std::string rewrite_by_table(std::string_view table, std::string_view text) {
  static const Pattern clusters(
      R"(\r\n|\P{Cc}[\p{M}\x{200C}\x{200D}\x{FF9E}\x{FF9F}\x{E33}\x{EB3}]+)");
  std::string result;
  clusters.scan(text, [&](std::string_view piece, bool is_cluster) {
    if (is_cluster && piece.size() <= max_cluster_bytes) {
      if (const auto whole = look_up(table, piece)) {
        result += *whole;
        return;
      }
    }
    while (!piece.empty()) {
      const std::string_view character = piece.substr(0, first_character(piece).size_bytes);
      result += look_up(table, character).value_or(character);
      piece.remove_prefix(character.size());
    }
  });
  require_utf8(result, "what the tokenizer's precompiled_charsmap gives");
  return result;
}

}  // namespace ingot
