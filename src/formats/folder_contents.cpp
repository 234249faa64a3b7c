#include "formats/folder_contents.h"

#include <algorithm>
#include <array>

#include "formats/json.h"
#include "ingot/error.h"

namespace ingot {
namespace {

constexpr std::array model_names{"config.json", "generation_config.json", "model.safetensors"};
constexpr std::array adapter_names{"adapter_config.json", "adapter_model.safetensors"};
constexpr std::array run_names{"checkpoint.ingot", "metrics.csv", "loss.svg"};
constexpr std::array tokenizer_names{"tokenizer.json", "tokenizer_config.json",
                                     "special_tokens_map.json", "chat_template.jinja"};
constexpr std::array older_tokenizer_names{"vocab.json", "merges.txt", "added_tokens.json"};
constexpr std::array unwritten_tokenizer_names{"tokenizer.model", "chat_template.json"};
constexpr std::array embedding_names{"modules.json", "sentence_bert_config.json",
                                     "config_sentence_transformers.json"};
constexpr const char* index_name = "model.safetensors.index.json";

bool is_among(const auto& names, std::string_view name) {
  return std::ranges::count(names, name) > 0;
}

/// False for a file that is missing, or that `test` cannot read.
bool json_passes(const Path& path, const std::function<bool(const JsonValue&)>& test) {
  try {
    return is_file(path) && test(JsonValue::read(path));
  } catch (const Error&) {
    return false;
  }
}

bool has_key(const Path& path, const char* key) {
  return json_passes(path, [&](const JsonValue& json) { return json[key].present(); });
}

FileNames shards_in(const Path& folder) {
  FileNames names;
  json_passes(folder / index_name, [&](const JsonValue& index) {
    for (const auto& [tensor, shard] : index["weight_map"].members()) {
      if (is_plain_name(shard.text()) && shard.text().ends_with(".safetensors")) {
        names.insert({index_name, shard.text()});
      }
    }
    return true;
  });
  return names;
}

/// Whether vocab.json and merges.txt are the tokenizer, or spell the same one as tokenizer.json.
bool has_older_tokenizer(const Path& folder) {
  if (!is_file(folder / "merges.txt")) return false;
  return json_passes(folder / "vocab.json", [&](const JsonValue& vocabulary) {
    if (!is_file(folder / "tokenizer.json")) return true;
    return std::ranges::all_of(
        JsonValue::read(folder / "tokenizer.json")["model"]["vocab"].members(),
        [&](const auto& it) { return vocabulary[it.first].number() == it.second.number(); });
  });
}

/// What sentence-transformers keeps beside a model, and the folders of its modules.
FileNames embedding_files_in(const Path& folder) {
  FileNames names;
  json_passes(folder / "modules.json", [&](const JsonValue& modules) {
    for (const JsonValue& module : modules.items()) {
      const std::string name = module["path"].text();
      if (is_plain_name(name) && is_folder(folder / name)) names.insert(name);
    }
    for (const char* name : embedding_names) {
      if (is_file(folder / name)) names.insert(name);
    }
    return true;
  });
  return names;
}

bool is_reserved(std::string_view name) {
  return is_among(model_names, name) || is_among(adapter_names, name) || is_name_in_run(name) ||
         is_among(tokenizer_names, name) || is_among(older_tokenizer_names, name) ||
         is_name_in_tokens(name) || name == index_name || name == "chat_template.json" ||
         name == "1_Pooling" || is_among(embedding_names, name) ||
         name == "additional_chat_templates";
}

}  // namespace

FolderContents::FolderContents(const Path& folder) {
  const auto take = [&](const auto& names, FileNames& result) {
    for (const auto& name : names) {
      if (is_file(folder / name)) result.emplace(name);
    }
  };
  const bool has_metrics = starts_with(folder / "metrics.csv", metrics_start);
  take(std::span(run_names).first(1), run);
  if (has_metrics) run.emplace("metrics.csv");
  if (!run.empty()) take(std::span(run_names).last(1), run);

  const FileNames shards = shards_in(folder);
  const bool has_weights = is_file(folder / "model.safetensors") || !shards.empty();
  if (has_weights && has_key(folder / "config.json", "model_type")) {
    take(model_names, model);
    take(shards, model);
    take(shards, of_other_programs);
  }
  if (has_key(folder / "adapter_config.json", "peft_type")) take(adapter_names, adapter);
  if (!model.empty() || !adapter.empty()) {
    for (const std::string& name : embedding_files_in(folder)) {
      (model.empty() ? adapter : model).insert(name);
      of_other_programs.insert(name);
    }
  }
  const std::vector<std::string> names = names_in(folder);
  if (has_key(folder / "tokens.json", "ingot_tokens_version")) {
    std::ranges::copy_if(names, std::inserter(tokens, tokens.end()), is_name_in_tokens);
  }

  if (!model.empty() || !adapter.empty() || !tokens.empty()) {
    take(tokenizer_names, tokenizer);
    take(unwritten_tokenizer_names, tokenizer);
    take(unwritten_tokenizer_names, of_other_programs);
    if (has_older_tokenizer(folder)) {
      take(older_tokenizer_names, tokenizer);
      if (tokenizer.contains("tokenizer.json")) take(older_tokenizer_names, of_other_programs);
    } else if (tokenizer.contains("tokenizer.model")) {
      take(std::span(older_tokenizer_names).last(1), tokenizer);
    }
  }

  const FileNames known = all_results();
  for (const std::string& name : names) {
    if (is_reserved(name) && !known.contains(name)) strangers.insert(name);
  }
}

FileNames FolderContents::all_results() const {
  FileNames all;
  for (const FileNames* names : {&model, &adapter, &tokens, &run, &tokenizer}) {
    all.insert(names->begin(), names->end());
  }
  return all;
}

bool marks_result(std::string_view name) {
  return name == "config.json" || name == "adapter_config.json" || name == "tokens.json";
}

bool is_name_in_run(std::string_view name) { return is_among(run_names, name); }

bool is_name_in_tokens(std::string_view name) {
  return name == "tokens.json" || (name.starts_with("shard-") && name.ends_with(".tokens"));
}

}  // namespace ingot
