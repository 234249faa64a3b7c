#include "text/tokenizer_json.h"

#include <algorithm>

#include "text/pattern.h"
#include "text/words.h"

namespace ingot {
namespace {

constexpr size_t max_steps = 32;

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
  if (type == "Replace") {
    return {.kind = replace,
            .pattern = read_pattern(step["pattern"]),
            .content = step["content"].text()};
  }
  return {normal_form, choose<NormalForm>(step["type"], {"NFC", "NFD", "NFKC", "NFKD"})};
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
  if (type == "Metaspace") {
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

void read_model(const JsonValue& model, TokenizerDescription& result) {
  if (model["type"].text_or("BPE") != "BPE") model["type"].reject_as_unimplemented();
  if (!model["merges"].is_list()) model["merges"].reject("but only BPE is implemented");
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

void read_post_processor(const JsonValue& step, TokenizerDescription& result) {
  // The byte-level one changes only offsets.
  if (step["type"].text() == "ByteLevel") return;
  if (step["type"].text() != "TemplateProcessing") step["type"].reject_as_unimplemented();
  if (!result.leading_ids.empty() || !result.trailing_ids.empty()) {
    step["type"].reject("which may appear only once");
  }

  std::vector<int32_t>* ids = &result.leading_ids;
  for (const JsonValue& piece : step["single"].items()) {
    if (piece["Sequence"].present()) {
      if (ids == &result.trailing_ids) piece.reject("but the text may appear only once");
      ids = &result.trailing_ids;
      continue;
    }
    const JsonValue token = step["special_tokens"][piece["SpecialToken"]["id"].text()];
    for (const JsonValue& id : token["ids"].items()) ids->push_back(read_token_id(id));
  }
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
    result.normalizers.push_back(read_normalizer(step));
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
