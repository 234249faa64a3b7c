#include "train/data/nanogpt_characters.h"

#include <cstring>
#include <map>

#include "core/error.h"

namespace ingot {
namespace {

/// Reads the pickle of {"vocab_size": N, "itos": {id: character}, "stoi": {character: id}}.
class MetaReader {
 public:
  explicit MetaReader(const Path& path) : path_(path), file_(path), rest_(text_of(file_.bytes())) {}

  std::map<uint32_t, std::string> characters_by_id() {
    while (true) {
      // The opcodes are those of Python's pickletools that dictionaries, ints and strings need.
      switch (take_number(1)) {
        case 'K': number_ = take_number(1); break;
        case 'M': number_ = take_number(2); break;
        case 'J': number_ = take_number(4); break;
        case 0x8C: note_text(take(take_number(1))); break;
        case 'X': note_text(take(take_number(4))); break;
        case 0x80:
        case 'h':
        case 'q': take(1); break;
        case 'j':
        case 'r': take(4); break;
        case 0x95: take(8); break;
        case 0x94:
        case '}':
        case '(':
        case 's':
        case 'u': break;
        case '.': return characters_;
        default: reject();
      }
    }
  }

  [[noreturn]] void reject() const {
    fail(
        "{} is not the sorted table of characters that nanoGPT writes. Move it away, and name the "
        "tokenizer with --tokenizer.",
        path_.string());
  }

 private:
  std::string_view take(size_t size_bytes) {
    if (size_bytes > rest_.size()) reject();
    const std::string_view taken = rest_.substr(0, size_bytes);
    rest_.remove_prefix(size_bytes);
    return taken;
  }

  uint32_t take_number(size_t size_bytes) {
    uint32_t number = 0;
    std::memcpy(&number, take(size_bytes).data(), size_bytes);
    return number;
  }

  void note_text(std::string_view text) {
    if (text == "vocab_size" || text == "itos" || text == "stoi") {
      is_in_table_ = text == "itos";
    } else if (is_in_table_) {
      characters_[number_] = text;
    }
  }

  Path path_;
  MappedFile file_;
  std::string_view rest_;
  uint32_t number_ = 0;
  bool is_in_table_ = false;
  std::map<uint32_t, std::string> characters_;
};

}  // namespace

Tokenizer read_nanogpt_characters(const Path& path) {
  MetaReader reader(path);
  const std::map<uint32_t, std::string> characters = reader.characters_by_id();
  std::string all;
  for (const auto& entry : characters) all += entry.second;
  if (all.empty()) reader.reject();

  Tokenizer tokenizer = Tokenizer::from_characters(all);
  for (const auto& [id, character] : characters) {
    if (tokenizer.encode(character) != std::vector{static_cast<int32_t>(id)}) reader.reject();
  }
  return tokenizer;
}

}  // namespace ingot
