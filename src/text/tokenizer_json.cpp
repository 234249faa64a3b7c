#include "text/tokenizer_json.h"

#include <algorithm>

#include "formats/base64.h"
#include "text/pattern.h"
#include "text/words.h"

namespace ingot {
namespace {

constexpr size_t max_steps = 32;

// What BERT's tokenizer drops, and what it takes for words.
constexpr std::string_view control_pattern = R"((?![\t\n\r])[\p{Cc}\p{Cf}\p{Co}\x{FFFD}])";
constexpr std::string_view ideograph_pattern =
    R"([\x{3400}-\x{4DBF}\x{4E00}-\x{9FFF}\x{F900}-\x{FAFF}\x{20000}-\x{2A6DF})"
    R"(\x{2A700}-\x{2B81F}\x{2B920}-\x{2CEAF}\x{2F800}-\x{2FA1F}])";
constexpr std::string_view plain_word_pattern = R"([^\s\p{P}$+<=>^`|~]+|\S)";

/// The position of a setting's value among those that are implemented.
template <typename Enum>
Enum choose(const JsonValue& setting, std::initializer_list<std::string_view> names) {
  const auto* found = std::ranges::find(names, setting.text());
  if (found == names.end()) setting.reject_as_unimplemented();
  return static_cast<Enum>(found - names.begin());
}

/// A part is one step, or a sequence of parts under `key`.
std::vector<JsonValue> steps_of(const JsonValue& part, const char* key) {
  std::vector<JsonValue> steps;
  if (part.present()) steps.push_back(part);
  for (size_t index = 0, count = 0; index < steps.size(); ++count) {
    if (count == max_steps) part.reject("which has too many steps");
    if (steps[index]["type"].text() != "Sequence") {
      ++index;
      continue;
    }
    const std::vector<JsonValue> inner = steps[index][key].items();
    steps.insert(steps.erase(steps.begin() + index), inner.begin(), inner.end());
  }
  return steps;
}

std::string read_pattern(const JsonValue& pattern) {
  return pattern["Regex"].present() ? pattern["Regex"].text()
                                    : Pattern::literal(pattern["String"].text());
}

Normalizer read_normalizer(const JsonValue& step) {
  using enum Normalizer::Kind;
  const std::string type = step["type"].text();
  if (type == "Lowercase") return {lower_case};
  if (type == "Prepend") return {.kind = prepend, .content = step["prepend"].text()};
  if (type == "Precompiled") {
    const JsonValue text = step["precompiled_charsmap"];
    const std::optional<std::string> bytes = from_base64(text.text());
    if (!bytes) text.reject("but should be base64");
    return {.kind = table, .content = *bytes};
  }
  if (type == "Replace") {
    return {.kind = replace,
            .pattern = read_pattern(step["pattern"]),
            .content = step["content"].text()};
  }
  return {normal_form, choose<NormalForm>(step["type"], {"NFC", "NFD", "NFKC", "NFKD"})};
}

void add_normalizers(const JsonValue& step, TokenizerDescription& result) {
  using enum Normalizer::Kind;
  std::vector<Normalizer>& steps = result.normalizers;
  const auto add_replacing = [&](std::string_view pattern, const char* content) {
    steps.push_back({.kind = replace, .pattern = std::string(pattern), .content = content});
  };
  const std::string type = step["type"].text();
  if (type == "Strip") {
    if (step["strip_left"].boolean_or(true)) add_replacing(R"((?<![\s\S])\s+)", "");
    if (step["strip_right"].boolean_or(true)) add_replacing(R"((?<!\s)\s+(?![\s\S]))", "");
    return;
  }
  if (type != "BertNormalizer") return steps.push_back(read_normalizer(step));
  const bool lowers = step["lowercase"].boolean_or(true);
  if (step["clean_text"].boolean_or(true)) add_replacing(control_pattern, "");
  if (step["handle_chinese_chars"].boolean_or(true))
    result.splitters.push_back({std::string(ideograph_pattern)});
  if (step["strip_accents"].boolean_or(lowers)) {
    steps.push_back({normal_form, NormalForm::nfd});
    add_replacing(R"(\p{Mn})", "");
  }
  if (lowers) steps.push_back({lower_case});
}

PrefixSpace read_metaspace(const JsonValue& step) {
  if (step["replacement"].text() != space_marker) step["replacement"].reject_as_unimplemented();
  if (!step["add_prefix_space"].boolean_or(true)) return PrefixSpace::never;
  if (!step["prepend_scheme"].present()) return PrefixSpace::always;
  return choose<PrefixSpace>(step["prepend_scheme"], {"never", "first", "always"});
}

void read_pre_tokenizer(const JsonValue& step, TokenizerDescription& result) {
  using enum Splitter::Behavior;
  const std::string type = step["type"].text();
  const bool is_first = result.splitters.empty() && !result.marks_spaces;
  if (result.byte_level) step["type"].reject("which is not implemented after ByteLevel");
  if (type == "Split") {
    const auto behavior = choose<Splitter::Behavior>(
        step["behavior"],
        {"Isolated", "Removed", "MergedWithPrevious", "MergedWithNext", "Contiguous"});
    result.splitters.push_back(
        {read_pattern(step["pattern"]), behavior, step["invert"].boolean_or(false)});
  } else if (type == "BertPreTokenizer") {
    result.splitters.push_back({std::string(plain_word_pattern), removed, true});
  } else if (type == "WhitespaceSplit" && is_first) {
    result.drops_white_space = true;
  } else if (type == "Digits") {
    result.splitters.push_back(
        {std::string(digit_pattern),
         step["individual_digits"].boolean_or(false) ? isolated : contiguous});
  } else if (type == "ByteLevel") {
    result.byte_level = true;
    if (step["add_prefix_space"].boolean_or(true)) {
      if (!is_first) step["add_prefix_space"].reject("which is implemented only in the first step");
      result.prefix_space = PrefixSpace::always;
    }
    if (step["use_regex"].boolean_or(true)) result.splitters.push_back({std::string(word_pattern)});
  } else if (type == "Metaspace") {
    if (!is_first) step["type"].reject("which is implemented only as the first step");
    result.marks_spaces = true;
    result.prefix_space = read_metaspace(step);
    if (step["split"].boolean_or(true)) {
      result.splitters.push_back({std::string(space_marker), merged_with_next});
    }
  } else {
    step["type"].reject_as_unimplemented();
  }
}

void read_decoder(const JsonValue& step, TokenizerDescription& result) {
  const std::string type = step["type"].text();
  if (type == "Fuse" || (type == "ByteLevel" && result.byte_level)) return;
  if (type == "ByteFallback" && !result.byte_level) return;
  if (type == "WordPiece" && result.model == TokenizerModel::word_piece) {
    result.strips_leading_space = true;
  } else if (type == "Metaspace") {
    result.decodes_space_marker = true;
    result.strips_leading_space = read_metaspace(step) != PrefixSpace::never;
  } else if (type == "Replace" && read_pattern(step["pattern"]) == space_marker &&
             step["content"].text() == " ") {
    result.decodes_space_marker = true;
  } else if (type == "Strip" && step["content"].text() == " " && step["stop"].number_or(0) == 0) {
    result.strips_leading_space = step["start"].integer(0, 1) == 1;
  } else {
    step["type"].reject_as_unimplemented();
  }
}

void read_word_piece(const JsonValue& model, TokenizerDescription& result) {
  result.model = TokenizerModel::word_piece;
  result.unknown_token = model["unk_token"].text();
  result.continuation = model["continuing_subword_prefix"].text_or("##");
  result.max_word_length = model["max_input_chars_per_word"].integer(1, 1 << 16);
  read_token_ids(model["vocab"], result);
}

void read_unigram(const JsonValue& model, TokenizerDescription& result) {
  if (model["byte_fallback"].boolean_or(false)) model["byte_fallback"].reject_as_unimplemented();
  result.model = TokenizerModel::unigram;
  for (const JsonValue& entry : model["vocab"].items()) {
    const std::vector<JsonValue> pair = entry.items();
    if (pair.size() != 2 || std::abs(pair[1].number()) > 1e30)
      entry.reject("but should be a token and its score");
    result.vocabulary.emplace_back(pair[0].text(), result.vocabulary.size());
    result.scores.push_back(pair[1].number());
  }
  result.unknown_token =
      result.vocabulary[model["unk_id"].integer(0, std::ssize(result.vocabulary) - 1)].first;
}

void read_model(const JsonValue& model, TokenizerDescription& result) {
  // Older files do not name it.
  const char* unnamed = model["unk_id"].present()                     ? "Unigram"
                        : model["max_input_chars_per_word"].present() ? "WordPiece"
                                                                      : "BPE";
  if (model["type"].text_or(unnamed) == "WordPiece") return read_word_piece(model, result);
  if (model["type"].text_or(unnamed) == "Unigram") return read_unigram(model, result);
  if (model["type"].text_or("BPE") != "BPE") model["type"].reject_as_unimplemented();
  if (!model["merges"].is_list()) model["merges"].reject("but BPE needs a list");
  if (model["dropout"].number_or(0) != 0) model["dropout"].reject_as_unimplemented();
  for (const char* option : {"continuing_subword_prefix", "end_of_word_suffix"}) {
    if (!model[option].text_or("").empty()) model[option].reject_as_unimplemented();
  }
  result.byte_fallback = model["byte_fallback"].boolean_or(false);
  result.unknown_token = model["unk_token"].text_or("");
  result.fuses_unknown = model["fuse_unk"].boolean_or(false);
  result.ignores_merges = model["ignore_merges"].boolean_or(false);

  read_token_ids(model["vocab"], result);
  for (const JsonValue& merge : model["merges"].items()) {
    if (merge.is_text() && result.add_merge(merge.text())) continue;
    const auto pair = merge.is_list() ? merge.items() : std::vector<JsonValue>();
    if (pair.size() != 2) merge.reject("but should be two tokens");
    result.merges.emplace_back(pair[0].text(), pair[1].text());
  }
}

void read_template(const JsonValue& step, TokenizerDescription& result) {
  const auto append = [&](const JsonValue& piece, std::vector<int32_t>& ids) {
    const JsonValue token = step["special_tokens"][piece["SpecialToken"]["id"].text()];
    for (const JsonValue& id : token["ids"].items()) ids.push_back(read_token_id(id));
  };
  int text_count = 0;
  for (const JsonValue& piece : step["single"].items()) {
    if (!piece["Sequence"].present()) {
      append(piece, text_count == 0 ? result.leading_ids : result.trailing_ids);
    } else if (++text_count > 1) {
      piece.reject("but the text may appear only once");
    }
  }
  text_count = 0;
  for (const JsonValue& piece : step["pair"].items()) {
    if (piece["Sequence"].present()) {
      ++text_count;
      result.marks_second = piece["Sequence"]["type_id"].number_or(0) != 0;
    } else if (text_count == 1) {
      append(piece, result.separating_ids);
    }
  }
}

void read_post_processor(const JsonValue& step, TokenizerDescription& result) {
  const std::string type = step["type"].text();
  // The byte-level one changes only offsets.
  if (type == "ByteLevel") return;
  if (!result.leading_ids.empty() || !result.trailing_ids.empty()) {
    step["type"].reject("which may appear only once");
  }
  if (type == "TemplateProcessing") return read_template(step, result);
  if (type != "BertProcessing" && type != "RobertaProcessing")
    step["type"].reject_as_unimplemented();
  const auto id_of = [&](const char* key) {
    if (step[key].size() != 2) step[key].reject("but should be a token and its id");
    return read_token_id(step[key].items()[1]);
  };
  result.marks_second = type == "BertProcessing";
  result.leading_ids = {id_of("cls")};
  result.trailing_ids = {id_of("sep")};
  result.separating_ids.assign(result.marks_second ? 1 : 2, id_of("sep"));
}

}  // namespace

int32_t read_token_id(const JsonValue& id) {
  return static_cast<int32_t>(id.integer(0, max_token_id));
}

void read_token_ids(const JsonValue& vocabulary, TokenizerDescription& result) {
  if (!vocabulary.present()) vocabulary.reject("but should be an object");
  for (const auto& [token, id] : vocabulary.members()) {
    result.vocabulary.emplace_back(token, read_token_id(id));
  }
}

const std::string& read_token_text(const JsonValue& token) {
  return token.is_text() ? token.text() : token["content"].text();
}

AddedToken read_added_token(const JsonValue& token, int32_t id) {
  const auto flag = [&](const char* name) {
    return !token.is_text() && token[name].boolean_or(false);
  };
  return {read_token_text(token), id,
          flag("normalized"),     flag("special"),
          flag("lstrip"),         flag("rstrip"),
          flag("single_word")};
}

void read_tokenizer_json(const JsonValue& root, TokenizerDescription& result) {
  for (const JsonValue& token : root["added_tokens"].items()) {
    result.added_tokens.push_back(read_added_token(token, read_token_id(token["id"])));
  }
  for (const JsonValue& step : steps_of(root["normalizer"], "normalizers")) {
    add_normalizers(step, result);
  }
  for (const JsonValue& step : steps_of(root["pre_tokenizer"], "pretokenizers")) {
    read_pre_tokenizer(step, result);
  }
  read_model(root["model"], result);
  for (const JsonValue& step : steps_of(root["post_processor"], "processors")) {
    read_post_processor(step, result);
  }
  for (const JsonValue& step : steps_of(root["decoder"], "decoders")) read_decoder(step, result);
}

}  // namespace ingot
