#include "text/byte_pair.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <queue>
#include <span>

#include "core/error.h"
#include "text/utf8.h"

namespace ingot {
namespace {

/// GPT-2's spelling, indexed by code point: a printable Latin-1 character stands for its own byte,
/// and the other 68 bytes take the code points from 256 upwards. -1 stands for no byte.
constexpr auto spelled_bytes = [] {
  std::array<int, 256 + 68> bytes{};
  bytes.fill(-1);
  size_t spare = 256;
  for (int byte = 0; byte < 256; ++byte) {
    const bool printable = (byte > 0x20 && byte < 0x7F) || (byte > 0xA0 && byte != 0xAD);
    bytes[printable ? byte : spare++] = byte;
  }
  return bytes;
}();

int spelled_byte(char32_t code_point) {
  return code_point < spelled_bytes.size() ? spelled_bytes[code_point] : -1;
}

std::string spell_bytes(std::string_view bytes) {
  static constexpr auto letters = [] {
    std::array<char32_t, 256> table{};
    for (char32_t letter = 0; letter < spelled_bytes.size(); ++letter) {
      if (spelled_bytes[letter] >= 0) table[spelled_bytes[letter]] = letter;
    }
    return table;
  }();
  std::string token;
  for (const unsigned char byte : bytes) token += to_utf8(letters[byte]);
  return token;
}

uint64_t pair_key(int32_t left, int32_t right) {
  return uint64_t{static_cast<uint32_t>(left)} << 32 | static_cast<uint32_t>(right);
}

// Takes the place of a token that has become part of its left neighbour.
constexpr int32_t absorbed = -1;

}  // namespace

std::string unspell_bytes(std::string_view token) {
  std::string bytes;
  for (std::string_view rest = token; !rest.empty();) {
    const Utf8Character character = first_character(rest);
    const int byte = spelled_byte(character.code_point);
    if (byte < 0) return std::string(token);
    bytes += static_cast<char>(byte);
    rest.remove_prefix(character.size_bytes);
  }
  return bytes;
}

std::vector<std::string> byte_alphabet() {
  std::vector<std::string> letters;
  for (char32_t code_point = 0; code_point < spelled_bytes.size(); ++code_point) {
    if (spelled_byte(code_point) >= 0) letters.push_back(to_utf8(code_point));
  }
  return letters;
}

std::optional<char> fallback_byte(std::string_view token) {
  if (token.size() != 6 || !token.starts_with("<0x") || !token.ends_with('>')) return std::nullopt;
  int byte = 0;
  const bool is_number = std::from_chars(&token[3], &token[5], byte, 16).ptr == &token[5];
  return is_number ? std::optional(static_cast<char>(byte)) : std::nullopt;
}

BytePairEncoder::BytePairEncoder(const TokenizerDescription& description, const std::string& name)
    : description_(description), ids_(description.vocabulary.size()) {
  for (const auto& [token, id] : description.vocabulary) {
    if (token.empty()) continue;
    ids_[token] = id;
    if (token == description.unknown_token) unknown_id_ = id;
    if (description.byte_level) {
      const Utf8Character character = first_character(token);
      const int byte = spelled_byte(character.code_point);
      if (character.size_bytes == token.size() && byte >= 0) byte_ids_[byte] = id;
    } else if (const auto byte = fallback_byte(token); byte && description.byte_fallback) {
      byte_ids_[*byte & 0xFF] = id;
    }
  }

  const auto id_of = [&](std::string_view token) {
    const auto found = ids_.find(token);
    if (found == ids_.end())
      fail("{} has a merge with {:?}, which its vocabulary lacks", name, token);
    return found->second;
  };
  merges_.reserve(description.merges.size());
  int32_t rank = 0;
  for (const auto& [left, right] : description.merges) {
    merges_[pair_key(id_of(left), id_of(right))] = {rank++, id_of(left + right)};
  }
}

void BytePairEncoder::append_bytes(std::string_view bytes, std::vector<int32_t>& ids) const {
  for (const unsigned char byte : bytes) {
    // SmolLM2 has no token for some control characters, and Hugging Face drops them.
    if (const auto id = byte_ids_[byte] ? byte_ids_[byte] : unknown_id_) ids.push_back(*id);
  }
}

void BytePairEncoder::append_characters(std::string_view word, std::vector<int32_t>& ids) const {
  const size_t first = ids.size();
  while (!word.empty()) {
    const Utf8Character character = first_character(word);
    const std::string_view text = word.substr(0, character.size_bytes);
    word.remove_prefix(text.size());
    if (const auto found = ids_.find(text); found != ids_.end()) {
      ids.push_back(found->second);
    } else if (std::ranges::all_of(text,
                                   [&](char byte) { return byte_ids_[byte & 0xFF].has_value(); })) {
      append_bytes(text, ids);
    } else if (!unknown_id_) {
      fail("the tokenizer has no token for the character {:?} (U+{:04X})", text,
           static_cast<uint32_t>(character.code_point));
    } else if (!description_.fuses_unknown || ids.size() == first || ids.back() != *unknown_id_) {
      ids.push_back(*unknown_id_);
    }
  }
}

const BytePairEncoder::Merge* BytePairEncoder::find_merge(int32_t left, int32_t right) const {
  const auto found = merges_.find(pair_key(left, right));
  return found == merges_.end() ? nullptr : &found->second;
}

void BytePairEncoder::encode(std::string_view word, std::vector<int32_t>& ids) const {
  if (description_.ignores_merges) {
    const auto found = ids_.find(description_.byte_level ? spell_bytes(word) : std::string(word));
    if (found != ids_.end()) return ids.push_back(found->second);
  }
  const auto first = std::ssize(ids);
  description_.byte_level ? append_bytes(word, ids) : append_characters(word, ids);
  const std::span<int32_t> tokens = std::span(ids).subspan(first);
  const auto count = std::ssize(tokens);
  if (merges_.empty() || count < 2) return;

  // A linked list and a heap keep a word of a million digits from taking quadratic time.
  struct Neighbours {
    ptrdiff_t previous;
    ptrdiff_t next;
  };
  std::vector<Neighbours> links(count);
  using Candidate = std::pair<int32_t, ptrdiff_t>;  // The rank, then the left token's place.
  std::priority_queue<Candidate, std::vector<Candidate>, std::greater<>> candidates;
  const auto merge_at = [&](ptrdiff_t place) -> const Merge* {
    if (place < 0 || links[place].next == count) return nullptr;
    return find_merge(tokens[place], tokens[links[place].next]);
  };
  const auto offer = [&](ptrdiff_t place) {
    if (const Merge* merge = merge_at(place)) candidates.emplace(merge->rank, place);
  };
  for (ptrdiff_t place = 0; place < count; ++place) {
    links[place] = {place - 1, place + 1};
    offer(place);
  }

  while (!candidates.empty()) {
    const auto [rank, place] = candidates.top();
    candidates.pop();
    const Merge* merge = merge_at(place);
    // Either token may have merged with another since this pair was offered.
    if (merge == nullptr || merge->rank != rank) continue;
    const ptrdiff_t right = links[place].next;
    tokens[place] = merge->id;
    tokens[right] = absorbed;
    links[place].next = links[right].next;
    if (links[place].next < count) links[links[place].next].previous = place;
    offer(links[place].previous);
    offer(place);
  }
  ids.erase(std::remove(ids.begin() + first, ids.end(), absorbed), ids.end());
}

}  // namespace ingot
