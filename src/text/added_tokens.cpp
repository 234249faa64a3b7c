#include "text/added_tokens.h"

#include <algorithm>

#include "text/escaped_text.h"
#include "text/utf8.h"
#include "text/words.h"

namespace ingot {

AddedTokenFinder::AddedTokenFinder(const std::vector<AddedToken>& tokens) {
  for (const AddedToken& token : tokens) {
    if (!token.text.empty()) by_first_byte_[token.text[0] & 0xFF].push_back(token);
  }
  for (auto& group : by_first_byte_) {
    std::ranges::sort(group, std::greater(), [](const auto& token) { return token.text.size(); });
  }
}

const AddedToken* AddedTokenFinder::find_at_start(std::string_view text) const {
  for (const AddedToken& token : by_first_byte_[text[0] & 0xFF]) {
    if (text.starts_with(token.text)) return &token;
  }
  return nullptr;
}

bool AddedTokenFinder::touches_word(std::string_view text, size_t begin, size_t end) const {
  bool found = false;
  const auto note = [&](std::string_view, bool matches) { found |= matches; };
  word_character_.scan(last_character(text.substr(0, begin)), note);
  if (end < text.size()) {
    word_character_.scan(text.substr(end, first_character(text.substr(end)).size_bytes), note);
  }
  return found;
}

void AddedTokenFinder::encode(std::string_view text, std::vector<int32_t>& ids,
                              const std::function<void(std::string_view)>& encode_rest) const {
  size_t done = 0;
  for (size_t offset = 0; offset < text.size();) {
    const AddedToken* token = find_at_start(text.substr(offset));
    const size_t begin = offset;
    offset += token != nullptr ? token->text.size() : 1;
    if (token == nullptr || (token->single_word && touches_word(text, begin, offset))) continue;

    std::string_view before = text.substr(done, std::max(begin, done) - done);
    if (token->takes_left_space) before = trim_end(before);
    if (!before.empty()) encode_rest(before);
    ids.push_back(token->id);
    done = token->takes_right_space ? text.size() - trim_start(text.substr(offset)).size() : offset;
  }
  if (done < text.size()) encode_rest(text.substr(done));
}

std::string AddedTokenFinder::escape(std::string_view text) const {
  std::string result;
  while (!text.empty()) {
    const std::string_view character = text.substr(0, first_character(text).size_bytes);
    const AddedToken* token = find_at_start(text);
    result += character;
    if (character == escape_mark || (token != nullptr && token->text.size() > character.size())) {
      result += escape_mark;
    }
    text.remove_prefix(character.size());
  }
  return result;
}

}  // namespace ingot
