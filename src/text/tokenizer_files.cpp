#include <nlohmann/json.hpp>

#include "formats/file.h"
#include "text/tokenizer_description.h"
#include "text/utf8.h"

namespace ingot {

TokenizerFiles read_tokenizer_files(const ModelSource& source) {
  TokenizerFiles files;
  const auto take = [&](const std::string& name) {
    const auto path = source.find(name);
    if (path) files[name] = read_file(*path);
    return path.has_value();
  };
  if (!take("tokenizer.json")) {
    if (!take("vocab.json") || !take("merges.txt")) {
      source.fail_for_lack_of("tokenizer (tokenizer.json, or vocab.json with merges.txt)");
    }
    take("added_tokens.json");
  }
  take("tokenizer_config.json");
  take("special_tokens_map.json");
  return files;
}

void write_tokenizer_files(const Path& folder, const TokenizerFiles& files) {
  make_folders(folder);
  for (const auto& [name, contents] : files) write_file(folder / name, contents);
  for (const char* name : {"tokenizer.json", "vocab.json", "merges.txt", "added_tokens.json",
                           "tokenizer_config.json", "special_tokens_map.json"}) {
    if (!files.contains(name)) remove_file(folder / name);
  }
}

TokenizerFiles character_tokenizer_files(std::string_view text) {
  require_utf8(text, "the text");
  std::vector<bool> seen(0x110000);
  while (!text.empty()) {
    const Utf8Character character = first_character(text);
    seen[character.code_point] = true;
    text.remove_prefix(character.size_bytes);
  }
  auto vocabulary = nlohmann::json::object();
  for (char32_t code_point = 0; code_point < seen.size(); ++code_point) {
    if (seen[code_point]) vocabulary.emplace(to_utf8(code_point), vocabulary.size());
  }

  // Byte-pair encoding with no merges leaves every character as it is.
  const nlohmann::json tokenizer = {
      {"version", "1.0"},
      {"added_tokens", nlohmann::json::array()},
      {"normalizer", nullptr},
      {"pre_tokenizer", nullptr},
      {"post_processor", nullptr},
      {"decoder", {{"type", "Fuse"}}},
      {"model", {{"type", "BPE"}, {"vocab", vocabulary}, {"merges", nlohmann::json::array()}}}};
  // Without the class, transformers would take the model's family to mean GPT-2's tokenizer.
  const nlohmann::json config = {{"tokenizer_class", "PreTrainedTokenizerFast"},
                                 {"clean_up_tokenization_spaces", false}};
  return {{"tokenizer.json", tokenizer.dump(2) + "\n"},
          {"tokenizer_config.json", config.dump(2) + "\n"}};
}

}  // namespace ingot
