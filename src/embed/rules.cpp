#include <fmt/ranges.h>

#include <algorithm>
#include <cstring>
#include <ranges>

#include "core/error.h"
#include "formats/safetensors.h"
#include "ingot/embed.h"
#include "model/host_tensor.h"
#include "model/pooling.h"
#include "model/setting.h"
#include "text/tokenizer_description.h"
#include "text/unicode.h"
#include "text/utf8.h"

namespace ingot {
namespace {

JsonValue json_in(const EmbeddingRules& rules, const ModelSource& source, const std::string& name) {
  const auto found = rules.files.find(name);
  return found != rules.files.end() ? JsonValue::parse(found->second, source.name() + "/" + name)
                                    : JsonValue();
}

void add_dense(const ModelSource& source, const std::string& folder, EmbeddingRules& rules) {
  const JsonValue settings = json_in(rules, source, folder + "/config.json");
  const Path path = source.require(folder + "/model.safetensors");
  const Safetensors file = Safetensors::open_file(path);
  const auto take = [&](const std::string& name, const Shape& shape) {
    const auto found = file.tensors().find(name);
    if (found == file.tensors().end() || found->second.shape != shape ||
        !is_floating(found->second.dtype().value_or(DType::i32)))
      fail("{} should have the tensor {}, of {} floats", path.string(), name, to_string(shape));
    std::vector<float> values(element_count(shape));
    std::memcpy(values.data(), convert(found->second, DType::f32).bytes.data(),
                values.size() * sizeof(float));
    return values;
  };
  const JsonValue activation = settings["activation_function"];
  const std::string function = activation.text_or(".Tanh");
  if (!function.ends_with(".Tanh") && !function.ends_with(".Identity"))
    activation.reject_as_unimplemented();
  if (settings["use_residual"].boolean_or(false))
    settings["use_residual"].reject_as_unimplemented();
  const int64_t outputs = settings["out_features"].integer(1, max_config_size);
  rules.dense_layers.push_back(
      {rules.width, take("linear.weight", {outputs, rules.width}),
       settings["bias"].boolean_or(true) ? take("linear.bias", {outputs}) : std::vector<float>(),
       function.ends_with(".Tanh")});
  rules.width = outputs;
}

void read_modules(const ModelSource& source, bool reads_pooling, EmbeddingRules& rules) {
  for (const JsonValue& module : json_in(rules, source, "modules.json").items()) {
    const std::string type = module["type"].text();
    const std::string folder = module["path"].text();
    if (rules.normalizes) module["type"].reject("which is not implemented after Normalize");
    if (type.ends_with("Pooling")) {
      const JsonValue settings = json_in(rules, source, folder + "/config.json");
      if (!settings.present()) source.fail_for_lack_of(folder + "/config.json");
      if (reads_pooling) rules.pooling = read_pooling(settings).value_or(Pooling::mean);
      rules.pools_prompt = settings["include_prompt"].boolean_or(true);
    } else if (type.ends_with("Dense")) {
      add_dense(source, folder, rules);
    } else if (type.ends_with("Normalize")) {
      rules.normalizes = true;
    } else if (!type.ends_with("Transformer") || !folder.empty()) {
      module["type"].reject_as_unimplemented();
    }
  }
}

void read_texts(const ModelSource& source, int64_t context, EmbeddingRules& rules) {
  const JsonValue settings = json_in(rules, source, "sentence_bert_config.json");
  const std::optional<Path> path = source.find("tokenizer_config.json");
  const JsonValue of_tokenizer = path ? JsonValue::read(*path)["model_max_length"] : JsonValue();
  const double length =
      read_positive(settings["max_seq_length"], read_positive(of_tokenizer, 1e30));
  rules.max_tokens = static_cast<int64_t>(std::clamp(length, 1.0, static_cast<double>(context)));
  rules.lowers_case = settings["do_lower_case"].boolean_or(false);

  const JsonValue usage = json_in(rules, source, "config_sentence_transformers.json");
  for (const auto& [name, prompt] : usage["prompts"].members())
    rules.prompts[name] = prompt.text_or("");
  rules.default_prompt_name = usage["default_prompt_name"].text_or("");
}

std::vector<int32_t> plain_ids(const EmbeddingRules& rules, const Tokenizer& tokenizer,
                               std::string_view text) {
  require_utf8(text, "the text");
  return tokenizer.encode(rules.lowers_case ? to_lower_case(text) : text,
                          {.add_special_tokens = false});
}

void append(std::vector<int32_t>& ids, std::span<const int32_t> more) {
  ids.insert(ids.end(), more.begin(), more.end());
}

/// For the texts themselves, beside `marks` tokens around them.
size_t room_of(const EmbeddingRules& rules, size_t marks) {
  return rules.max_tokens > 0 ? std::max<size_t>(rules.max_tokens, marks) - marks : SIZE_MAX;
}

}  // namespace

EmbeddingRules EmbeddingRules::read(const ModelSource& source, const ModelConfig& config,
                                    std::optional<Pooling> pooling) {
  const ModelExtras& extras = config.extras;
  EmbeddingRules rules{.width = config.width,
                       .scores = extras.label_count > 0,
                       .files = read_embedding_files(source)};
  const bool has_modules = rules.files.contains("modules.json");
  if (has_modules || extras.is_encoder) read_texts(source, config.context, rules);
  if (rules.scores) {
    rules.width = extras.label_count;
    rules.pooling = extras.scores_mean ? Pooling::mean : Pooling::first;
    return rules;
  }
  if (has_modules) {
    read_modules(source, !pooling, rules);
  } else if (!pooling) {
    pooling = declared_pooling(source);
  }
  rules.pooling = pooling.value_or(rules.pooling);
  if (!has_modules) rules.files = embedding_files_of(rules.pooling, config.width);
  return rules;
}

Passage EmbeddingRules::encode(const Tokenizer& tokenizer, std::string_view text,
                               const std::string& prompt_name) const {
  const std::string& name = prompt_name.empty() ? default_prompt_name : prompt_name;
  if (!name.empty() && !prompts.contains(name)) {
    fail("the model has no prompt named {:.80?}{}{}", name, prompts.empty() ? "" : ". It has ",
         fmt::join(std::views::keys(prompts), ", "));
  }
  const std::string prompt = name.empty() ? "" : prompts.at(name);
  const TokenizerDescription& marks = tokenizer.description();
  const std::vector<int32_t> own = plain_ids(*this, tokenizer, prompt + std::string(text));
  const size_t room = room_of(*this, marks.leading_ids.size() + marks.trailing_ids.size());
  Passage passage{.ids = marks.leading_ids, .is_cut = own.size() > room};
  if (!pools_prompt && !prompt.empty())
    passage.first_pooled =
        std::ssize(passage.ids) + std::ssize(plain_ids(*this, tokenizer, prompt));
  append(passage.ids, std::span(own).first(std::min(own.size(), room)));
  append(passage.ids, marks.trailing_ids);
  return passage;
}

Passage EmbeddingRules::encode_query(const Tokenizer& tokenizer, std::string_view text) const {
  return encode(tokenizer, text, prompts.contains("query") ? "query" : "");
}

Passage EmbeddingRules::encode_document(const Tokenizer& tokenizer, std::string_view text) const {
  for (const char* name : {"document", "passage", "corpus"}) {
    if (prompts.contains(name)) return encode(tokenizer, text, name);
  }
  return encode(tokenizer, text);
}

Passage EmbeddingRules::encode_pair(const Tokenizer& tokenizer, std::string_view query,
                                    std::string_view document) const {
  const TokenizerDescription& marks = tokenizer.description();
  std::vector<int32_t> first = plain_ids(*this, tokenizer, query);
  std::vector<int32_t> second = plain_ids(*this, tokenizer, document);
  const size_t room = room_of(
      *this, marks.leading_ids.size() + marks.separating_ids.size() + marks.trailing_ids.size());
  Passage passage{.ids = marks.leading_ids, .is_cut = first.size() + second.size() > room};
  if (passage.is_cut) {
    // The longer gives way, until each has half of the room.
    std::vector<int32_t>& shorter = first.size() > second.size() ? second : first;
    shorter.resize(std::min(shorter.size(), room / 2));
    (&shorter == &first ? second : first).resize(room - shorter.size());
  }
  append(passage.ids, first);
  append(passage.ids, marks.separating_ids);
  if (marks.marks_second) passage.second_start = std::ssize(passage.ids);
  append(passage.ids, second);
  append(passage.ids, marks.trailing_ids);
  return passage;
}

}  // namespace ingot
