#include "text/tokenizer_description.h"

#include <algorithm>
#include <charconv>
#include <optional>
#include <sstream>

#include "core/error.h"
#include "formats/json.h"

namespace ingot {
namespace {

// Far above any real vocabulary, and small enough for a table indexed by id.
constexpr int64_t max_id = (1 << 22) - 1;

int32_t read_id(const JsonValue& id) { return static_cast<int32_t>(id.integer(0, max_id)); }

void read_vocabulary(const JsonValue& vocabulary, TokenizerDescription& result) {
  if (!vocabulary.present()) vocabulary.reject("but should be an object");
  for (const auto& [token, id] : vocabulary.members()) {
    result.vocabulary.emplace_back(token, read_id(id));
  }
}

/// From two tokens with a space between them.
bool add_merge(const std::string& line, TokenizerDescription& result) {
  const size_t space = line.find(' ');
  if (space == std::string::npos || space != line.rfind(' ')) return false;
  result.merges.emplace_back(line.substr(0, space), line.substr(space + 1));
  return true;
}

/// `token` is a string, or an object with "content".
std::string read_token_text(const JsonValue& token) {
  if (token.is_text()) return token.text();
  for (const char* option : {"lstrip", "rstrip", "single_word"}) {
    if (token[option].boolean_or(false)) token[option].reject_as_unimplemented();
  }
  return token["content"].text();
}

void add_token(AddedToken token, TokenizerDescription& result) {
  const auto& tokens = result.added_tokens;
  const bool known = std::ranges::find(tokens, token.text, &AddedToken::text) != tokens.end();
  if (!known && !token.text.empty()) result.added_tokens.push_back(std::move(token));
}

void read_added_token(const JsonValue& token, int32_t id, TokenizerDescription& result) {
  add_token({read_token_text(token), id, token["normalized"].boolean_or(false)}, result);
}

std::optional<int32_t> find_id(const std::string& text, const TokenizerDescription& description) {
  for (const AddedToken& token : description.added_tokens) {
    if (token.text == text) return token.id;
  }
  for (const auto& [token, id] : description.vocabulary) {
    if (token == text) return id;
  }
  return std::nullopt;
}

void read_model(const JsonValue& model, TokenizerDescription& result) {
  if (model["type"].text_or("BPE") != "BPE") model["type"].reject_as_unimplemented();
  if (!model["merges"].is_list()) model["merges"].reject("but only BPE is implemented");
  if (model["dropout"].number_or(0) != 0) model["dropout"].reject_as_unimplemented();
  for (const char* option : {"continuing_subword_prefix", "end_of_word_suffix"}) {
    if (!model[option].text_or("").empty()) model[option].reject_as_unimplemented();
  }
  for (const char* option : {"byte_fallback", "ignore_merges"}) {
    if (model[option].boolean_or(false)) model[option].reject_as_unimplemented();
  }

  read_vocabulary(model["vocab"], result);
  for (const JsonValue& merge : model["merges"].items()) {
    if (merge.is_text() && add_merge(merge.text(), result)) continue;
    if (!merge.is_list() || merge.items().size() != 2) merge.reject("but should be two tokens");
    const std::vector<JsonValue> pair = merge.items();
    result.merges.emplace_back(pair[0].text(), pair[1].text());
  }
}

void read_post_processor(const JsonValue& processor, TokenizerDescription& result) {
  // The byte-level one changes only offsets.
  if (!processor.present() || processor["type"].text() == "ByteLevel") return;
  if (processor["type"].text() != "TemplateProcessing") processor["type"].reject_as_unimplemented();

  std::vector<int32_t>* ids = &result.leading_ids;
  for (const JsonValue& piece : processor["single"].items()) {
    if (piece["Sequence"].present()) {
      if (ids == &result.trailing_ids) piece.reject("but the text may appear only once");
      ids = &result.trailing_ids;
      continue;
    }
    const JsonValue token = processor["special_tokens"][piece["SpecialToken"]["id"].text()];
    for (const JsonValue& id : token["ids"].items()) ids->push_back(read_id(id));
  }
}

void read_tokenizer_json(const JsonValue& root, TokenizerDescription& result) {
  if (root["normalizer"].present()) root["normalizer"]["type"].reject_as_unimplemented();
  if (const JsonValue splitter = root["pre_tokenizer"]; splitter.present()) {
    if (splitter["type"].text() != "ByteLevel") splitter["type"].reject_as_unimplemented();
    result.byte_level = true;
    result.splits_words = splitter["use_regex"].boolean_or(true);
    result.add_prefix_space = splitter["add_prefix_space"].boolean_or(true);
  }
  const std::string_view decoder = result.byte_level ? "ByteLevel" : "Fuse";
  if (root["decoder"]["type"].text_or(decoder) != decoder) {
    root["decoder"]["type"].reject_as_unimplemented();
  }
  read_model(root["model"], result);
  read_post_processor(root["post_processor"], result);
  for (const JsonValue& token : root["added_tokens"].items()) {
    read_added_token(token, read_id(token["id"]), result);
  }
}

void read_merges_text(const std::string& text, const std::string& name,
                      TokenizerDescription& result) {
  std::istringstream lines(text);
  int line_number = 1;
  for (std::string line; std::getline(lines, line); ++line_number) {
    if (line.ends_with('\r')) line.pop_back();
    if (line.empty() || line.starts_with("#version") || add_merge(line, result)) continue;
    fail("{}: line {} should be two tokens with a space between them", name, line_number);
  }
}

/// From tokenizer_config.json or special_tokens_map.json.
void read_special_tokens(const JsonValue& config, TokenizerDescription& result) {
  for (const auto& [key, token] : config["added_tokens_decoder"].members()) {
    int32_t id = -1;
    std::from_chars(key.data(), key.data() + key.size(), id);
    if (id < 0 || id > max_id) token.reject("but its key should be a token id");
    read_added_token(token, id, result);
  }

  std::vector<JsonValue> tokens = config["additional_special_tokens"].items();
  if (const JsonValue extra = config["extra_special_tokens"]; extra.is_list()) {
    for (const JsonValue& token : extra.items()) tokens.push_back(token);
  }
  for (const char* role : {"bos", "eos", "unk", "sep", "pad", "cls", "mask"}) {
    const JsonValue token = config[std::string(role) + "_token"];
    if (token.present()) tokens.push_back(token);
  }
  for (const JsonValue& token : tokens) {
    const std::string text = read_token_text(token);
    if (text.empty()) continue;
    const auto id = find_id(text, result);
    if (!id) token.reject("which is not in the vocabulary");
    add_token({text, *id}, result);
  }
}

/// What GPT-2's tokenizer class supplies where there is no tokenizer.json to say it.
void read_gpt2_settings(const JsonValue& config, TokenizerDescription& result) {
  const std::string class_name = config["tokenizer_class"].text_or("GPT2Tokenizer");
  if (!class_name.starts_with("GPT2Tokenizer")) config["tokenizer_class"].reject_as_unimplemented();
  result.byte_level = result.splits_words = true;
  result.add_prefix_space = config["add_prefix_space"].boolean_or(false);

  const std::string end_of_text = "<|endoftext|>";
  if (const auto id = find_id(end_of_text, result)) add_token({end_of_text, *id}, result);
  const auto add_marker = [&](const std::string& key, std::vector<int32_t>& ids) {
    if (!config["add_" + key].boolean_or(false)) return;
    const auto id =
        find_id(config[key].present() ? read_token_text(config[key]) : end_of_text, result);
    if (!id) config[key].reject("but should be in the vocabulary");
    ids.push_back(*id);
  };
  add_marker("bos_token", result.leading_ids);
  add_marker("eos_token", result.trailing_ids);
}

}  // namespace

TokenizerDescription describe_tokenizer(const TokenizerFiles& files, const std::string& folder) {
  const auto parse = [&](const std::string& name) {
    return files.contains(name) ? JsonValue::parse(files.at(name), folder + "/" + name)
                                : JsonValue();
  };
  const JsonValue config = parse("tokenizer_config.json");
  if (config["split_special_tokens"].boolean_or(false)) {
    config["split_special_tokens"].reject_as_unimplemented();
  }

  TokenizerDescription result;
  const bool has_tokenizer_json = files.contains("tokenizer.json");
  if (has_tokenizer_json) {
    read_tokenizer_json(parse("tokenizer.json"), result);
    // GPT-2's class in transformers lets this setting override tokenizer.json.
    if (config["tokenizer_class"].text_or("GPT2Tokenizer").starts_with("GPT2Tokenizer")) {
      result.add_prefix_space =
          result.byte_level && config["add_prefix_space"].boolean_or(result.add_prefix_space);
    }
  } else {
    read_vocabulary(parse("vocab.json"), result);
    read_merges_text(files.at("merges.txt"), folder + "/merges.txt", result);
    for (const auto& [text, id] : parse("added_tokens.json").members()) {
      add_token({text, read_id(id), true}, result);
    }
  }
  read_special_tokens(config, result);
  read_special_tokens(parse("special_tokens_map.json"), result);
  if (!has_tokenizer_json) read_gpt2_settings(config, result);
  return result;
}

}  // namespace ingot
