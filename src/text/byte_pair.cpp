#include "text/byte_pair.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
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

BytePairEncoder::BytePairEncoder(const TokenizerDescription& description, const std::string& name)
    : byte_level_(description.byte_level) {
  std::unordered_map<std::string_view, int32_t> ids(description.vocabulary.size());
  for (const auto& [token, id] : description.vocabulary) {
    ids[token] = id;
    if (token.empty()) continue;
    const Utf8Character character = first_character(token);
    if (character.size_bytes != token.size()) continue;
    if (!byte_level_) {
      alphabet_[character.code_point] = id;
    } else if (const int byte = spelled_byte(character.code_point); byte >= 0) {
      alphabet_[byte] = id;
    }
  }

  const auto id_of = [&](std::string_view token) {
    const auto found = ids.find(token);
    if (found == ids.end())
      fail("{} has a merge with {:?}, which its vocabulary lacks", name, token);
    return found->second;
  };
  merges_.reserve(description.merges.size());
  int32_t rank = 0;
  for (const auto& [left, right] : description.merges) {
    merges_[pair_key(id_of(left), id_of(right))] = {rank++, id_of(left + right)};
  }
}

void BytePairEncoder::append_alphabet(std::string_view word, std::vector<int32_t>& ids) const {
  while (!word.empty()) {
    const Utf8Character character = first_character(word);
    const std::string_view text = word.substr(0, character.size_bytes);
    const auto append = [&](char32_t letter) {
      const auto found = alphabet_.find(letter);
      if (found == alphabet_.end()) {
        fail("the tokenizer has no token for the character {:?} (U+{:04X})", text,
             static_cast<uint32_t>(character.code_point));
      }
      ids.push_back(found->second);
    };
    if (byte_level_) {
      for (const unsigned char byte : text) append(byte);
    } else {
      append(character.code_point);
    }
    word.remove_prefix(text.size());
  }
}

const BytePairEncoder::Merge* BytePairEncoder::find_merge(int32_t left, int32_t right) const {
  const auto found = merges_.find(pair_key(left, right));
  return found == merges_.end() ? nullptr : &found->second;
}

void BytePairEncoder::encode(std::string_view word, std::vector<int32_t>& ids) const {
  const auto first = std::ssize(ids);
  append_alphabet(word, ids);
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
