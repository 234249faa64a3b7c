#include "text/tokenizer_description.h"

#include <algorithm>
#include <charconv>
#include <sstream>
#include <unordered_set>

#include "core/error.h"
#include "core/terminal.h"
#include "text/tokenizer_json.h"
#include "text/words.h"

namespace ingot {
namespace {

constexpr size_t max_checked_bytes = 256;

void read_merges_text(const std::string& text, const std::string& name,
                      TokenizerDescription& result) {
  std::istringstream lines(text);
  int line_number = 1;
  for (std::string line; std::getline(lines, line); ++line_number) {
    if (line.ends_with('\r')) line.pop_back();
    if (line.empty() || line.starts_with("#version") || result.add_merge(line)) continue;
    fail("{}: line {} should be two tokens with a space between them", name, line_number);
  }
}

/// In a whole file, every token that two others spell is made by some merge.
void check_merges(const std::string& name, const TokenizerDescription& result) {
  std::unordered_set<std::string> made;
  for (const auto& [left, right] : result.merges) made.insert(left + right);
  std::unordered_set<std::string_view> tokens;
  for (const auto& [token, id] : result.vocabulary) tokens.insert(token);
  const auto count = std::ranges::count_if(tokens, [&](std::string_view token) {
    if (token.size() > max_checked_bytes || made.contains(std::string(token))) return false;
    for (size_t cut = 1; cut < token.size(); ++cut) {
      if (tokens.contains(token.substr(0, cut)) && tokens.contains(token.substr(cut))) return true;
    }
    return false;
  });
  if (count == 0) return;
  warn(
      "{} looks cut short: no merge makes {} of the vocabulary's tokens. Copy or download it "
      "again.",
      name, count);
}

/// From tokenizer_config.json or special_tokens_map.json.
void read_special_tokens(const JsonValue& config, TokenizerDescription& result) {
  for (const auto& [key, token] : config["added_tokens_decoder"].members()) {
    int32_t id = -1;
    std::from_chars(key.data(), key.data() + key.size(), id);
    if (id < 0 || id > max_token_id) token.reject("but its key should be a token id");
    result.added_tokens.push_back(read_added_token(token, id));
  }

  std::vector<JsonValue> tokens = config["additional_special_tokens"].items();
  if (const JsonValue extra = config["extra_special_tokens"]; extra.is_list()) {
    for (const JsonValue& token : extra.items()) tokens.push_back(token);
  }
  for (const char* role : token_roles) {
    if (!config[role].present()) continue;
    tokens.push_back(config[role]);
    result.named_tokens.emplace(role, read_token_text(config[role]));
  }
  for (const JsonValue& token : tokens) {
    if (read_token_text(token).empty()) continue;
    const auto id = result.find_id(read_token_text(token));
    if (!id) token.reject("which is not in the vocabulary");
    AddedToken& added = result.added_tokens.emplace_back(read_added_token(token, *id));
    added.normalized = false;
    added.special = true;
  }
}

/// GPT-2's class in transformers lets its own setting override tokenizer.json.
void read_prefix_space(const JsonValue& config, TokenizerDescription& result) {
  if (!result.byte_level || !config["add_prefix_space"].present()) return;
  result.prefix_space =
      config["add_prefix_space"].boolean_or(false) ? PrefixSpace::always : PrefixSpace::never;
}

/// What GPT-2's tokenizer class supplies where there is no tokenizer.json to say it.
void read_gpt2_settings(const JsonValue& config, TokenizerDescription& result) {
  result.byte_level = true;
  result.splitters = {{std::string(word_pattern)}};

  const std::string end_of_text = "<|endoftext|>";
  if (const auto id = result.find_id(end_of_text)) {
    result.added_tokens.push_back({.text = end_of_text, .id = *id, .special = true});
  }
  const auto add_marker = [&](const std::string& key, std::vector<int32_t>& ids) {
    if (!config["add_" + key].boolean_or(false)) return;
    const auto id =
        result.find_id(config[key].present() ? read_token_text(config[key]) : end_of_text);
    if (!id) config[key].reject("but should be in the vocabulary");
    ids.push_back(*id);
  };
  add_marker("bos_token", result.leading_ids);
  add_marker("eos_token", result.trailing_ids);
}

}  // namespace

bool TokenizerDescription::add_merge(std::string_view line) {
  const size_t space = line.find(' ');
  if (space == std::string::npos || space != line.rfind(' ')) return false;
  merges.emplace_back(line.substr(0, space), line.substr(space + 1));
  return true;
}

std::optional<int32_t> TokenizerDescription::find_id(std::string_view text) const {
  for (const AddedToken& token : added_tokens) {
    if (token.text == text) return token.id;
  }
  for (const auto& [token, id] : vocabulary) {
    if (token == text) return id;
  }
  return std::nullopt;
}

std::vector<std::string> TokenizerDescription::spellings() const {
  std::vector<std::string> table;
  const auto set = [&](size_t id, const std::string& text) {
    if (id >= table.size()) table.resize(id + 1);
    table[id] = text;
  };
  for (const auto& [token, id] : vocabulary) set(id, token);
  for (const AddedToken& token : added_tokens) set(token.id, token.text);
  return table;
}

TokenizerDescription describe_tokenizer(const TokenizerFiles& files, const std::string& folder) {
  const auto parse = [&](const std::string& name) {
    return files.contains(name) ? JsonValue::parse(files.at(name), folder + "/" + name)
                                : JsonValue();
  };
  const JsonValue config = parse("tokenizer_config.json");
  if (config["split_special_tokens"].boolean_or(false)) {
    config["split_special_tokens"].reject_as_unimplemented();
  }
  const bool has_gpt2_class =
      config["tokenizer_class"].text_or("GPT2Tokenizer").starts_with("GPT2Tokenizer");

  TokenizerDescription result;
  const bool has_tokenizer_json = files.contains("tokenizer.json");
  if (has_tokenizer_json) {
    read_tokenizer_json(parse("tokenizer.json"), result);
  } else {
    if (!has_gpt2_class) config["tokenizer_class"].reject("which needs a tokenizer.json");
    read_token_ids(parse("vocab.json"), result);
    read_merges_text(files.at("merges.txt"), folder + "/merges.txt", result);
    check_merges(folder + "/merges.txt", result);
    for (const auto& [text, id] : parse("added_tokens.json").members()) {
      result.added_tokens.push_back({.text = text, .id = read_token_id(id), .normalized = true});
    }
  }
  read_special_tokens(config, result);
  read_special_tokens(parse("special_tokens_map.json"), result);
  if (!has_tokenizer_json) read_gpt2_settings(config, result);
  if (has_gpt2_class) read_prefix_space(config, result);

  // The files repeat each other, and the first to give a token decides its flags.
  std::unordered_set<std::string> seen = {""};
  std::erase_if(result.added_tokens,
                [&](const AddedToken& token) { return !seen.insert(token.text).second; });
  return result;
}

}  // namespace ingot
