#include <nlohmann/json.hpp>

#include "formats/text_file.h"
#include "text/tokenizer_description.h"
#include "text/words.h"

namespace ingot {
namespace {

using nlohmann::json;

json sequence_of(const char* key, const json& steps) {
  if (steps.empty()) return nullptr;
  return steps.size() == 1 ? steps[0] : json{{"type", "Sequence"}, {key, steps}};
}

json byte_level_step(bool adds_prefix_space, bool splits) {
  return {{"type", "ByteLevel"},
          {"add_prefix_space", adds_prefix_space},
          {"trim_offsets", true},
          {"use_regex", splits}};
}

json replace_step(std::string_view text, std::string_view content) {
  return {{"type", "Replace"}, {"pattern", {{"String", text}}}, {"content", content}};
}

json normalizer_of(const TokenizerDescription& description) {
  json steps = json::array();
  for (const Normalizer& step : description.normalizers) {
    using enum Normalizer::Kind;
    if (step.kind == normal_form) steps.push_back({{"type", "NFC"}});
    if (step.kind == prepend) steps.push_back({{"type", "Prepend"}, {"prepend", step.content}});
    if (step.kind == replace) steps.push_back(replace_step(step.pattern, step.content));
  }
  return sequence_of("normalizers", steps);
}

json pre_tokenizer_of(const TokenizerDescription& description) {
  json steps = json::array();
  if (description.marks_spaces) {
    steps.push_back(
        {{"type", "Metaspace"},
         {"replacement", space_marker},
         {"prepend_scheme", prefix_space_names[static_cast<int>(description.prefix_space)]},
         {"split", false}});
  }
  bool splits_words = false;
  for (const Splitter& step : description.splitters) {
    splits_words = step.pattern == word_pattern && &step == &description.splitters.back();
    if (splits_words) break;
    steps.push_back({{"type", "Split"},
                     {"pattern", {{"Regex", step.pattern}}},
                     {"behavior", "Isolated"},
                     {"invert", false}});
  }
  if (description.byte_level) steps.push_back(byte_level_step(false, splits_words));
  return sequence_of("pretokenizers", steps);
}

json post_processor_of(const TokenizerDescription& description) {
  if (description.leading_ids.empty() && description.trailing_ids.empty()) return nullptr;
  const std::vector<std::string> spellings = description.spellings();
  json result = {{"type", "TemplateProcessing"}};
  const auto add_text = [&](json& pieces, const char* name) {
    const auto add_tokens = [&](const std::vector<int32_t>& ids) {
      for (const int32_t id : ids) {
        const std::string& text = spellings[id];
        pieces.push_back({{"SpecialToken", {{"id", text}, {"type_id", 0}}}});
        result["special_tokens"][text] = {
            {"id", text}, {"ids", json::array({id})}, {"tokens", json::array({text})}};
      }
    };
    add_tokens(description.leading_ids);
    pieces.push_back({{"Sequence", {{"id", name}, {"type_id", 0}}}});
    add_tokens(description.trailing_ids);
  };
  add_text(result["single"], "A");
  add_text(result["pair"], "A");
  add_text(result["pair"], "B");
  return result;
}

json decoder_of(const TokenizerDescription& description) {
  if (description.byte_level) return byte_level_step(false, true);
  json steps = json::array();
  if (description.decodes_space_marker) steps.push_back(replace_step(space_marker, " "));
  if (description.byte_fallback) steps.push_back({{"type", "ByteFallback"}});
  steps.push_back({{"type", "Fuse"}});
  if (description.strips_leading_space) {
    steps.push_back({{"type", "Strip"}, {"content", " "}, {"start", 1}, {"stop", 0}});
  }
  return sequence_of("decoders", steps);
}

json model_of(const TokenizerDescription& description) {
  json model = {{"type", "BPE"},
                {"byte_fallback", description.byte_fallback},
                {"fuse_unk", description.fuses_unknown},
                {"ignore_merges", description.ignores_merges}};
  if (!description.unknown_token.empty()) model["unk_token"] = description.unknown_token;
  json& ids = model["vocab"] = json::object();
  for (const auto& [token, id] : description.vocabulary) ids[token] = id;
  json& merges = model["merges"] = json::array();
  for (const auto& [left, right] : description.merges) merges.push_back(json::array({left, right}));
  return model;
}

json entry_of(const AddedToken& token) {
  return {{"id", token.id},
          {"content", token.text},
          {"normalized", token.normalized},
          {"special", token.special},
          {"lstrip", token.takes_left_space},
          {"rstrip", token.takes_right_space},
          {"single_word", token.single_word}};
}

}  // namespace

TokenizerFiles with_added_tokens(TokenizerFiles files, const TokenizerDescription& description,
                                 size_t count) {
  if (!files.contains("tokenizer.json")) return tokenizer_files_of(description);
  json tokenizer = json::parse(files.at("tokenizer.json"));
  for (const AddedToken& token : std::span(description.added_tokens).last(count))
    tokenizer["added_tokens"].push_back(entry_of(token));
  files["tokenizer.json"] = tokenizer.dump(2) + "\n";
  return files;
}

TokenizerFiles tokenizer_files_of(const TokenizerDescription& description) {
  json added_tokens = json::array();
  for (const AddedToken& token : description.added_tokens) added_tokens.push_back(entry_of(token));
  const json tokenizer = {{"version", "1.0"},
                          {"added_tokens", added_tokens},
                          {"normalizer", normalizer_of(description)},
                          {"pre_tokenizer", pre_tokenizer_of(description)},
                          {"model", model_of(description)},
                          {"post_processor", post_processor_of(description)},
                          {"decoder", decoder_of(description)}};
  json config = description.named_tokens;
  // Without the class, transformers would choose one by the model's family.
  config["tokenizer_class"] = "PreTrainedTokenizerFast";
  config["clean_up_tokenization_spaces"] = false;
  return {{"tokenizer.json", tokenizer.dump(2) + "\n"},
          {"tokenizer_config.json", config.dump(2) + "\n"}};
}

TokenizerFiles read_tokenizer_files(const ModelSource& source) {
  TokenizerFiles files;
  const auto take = [&](const std::string& name) {
    const auto path = source.find(name);
    if (path) files[name] = read_text_file(*path);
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

}  // namespace ingot
