#include "model/pooling.h"

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>

#include "formats/text_file.h"
#include "model/family.h"

namespace ingot {
namespace {

constexpr const char* settings_file = "1_Pooling/config.json";
constexpr const char* gguf_key = "pooling_type";

struct Mode {
  Pooling pooling;
  std::string_view name;  ///< As sentence-transformers spells it.
  std::string_view flag;  ///< As its older versions do.
  int64_t number;         ///< In a GGUF, where 0 means none.
};

constexpr auto modes = std::to_array<Mode>({
    {Pooling::mean, "mean", "pooling_mode_mean_tokens", 1},
    {Pooling::first, "cls", "pooling_mode_cls_token", 2},
    {Pooling::last, "lasttoken", "pooling_mode_lasttoken", 3},
});

std::optional<Pooling> read_gguf_pooling(const Gguf& file) {
  const GgufValue type = GgufSettings(file)[gguf_key];
  if (type.number_or(0) <= 0) return std::nullopt;
  const auto mode = std::ranges::find(modes, type.integer(0, INT32_MAX), &Mode::number);
  if (mode == modes.end()) type.reject_as_unimplemented();
  return mode->pooling;
}

void refuse_other_modules(const ModelSource& source) {
  const std::optional<Path> path = source.find("modules.json");
  for (const JsonValue& module : (path ? JsonValue::read(*path) : JsonValue()).items()) {
    const std::string type = module["type"].text();
    if (!type.ends_with("Transformer") && !type.ends_with("Pooling") &&
        !type.ends_with("Normalize")) {
      module["type"].reject_as_unimplemented();
    }
  }
}

}  // namespace

std::optional<Pooling> read_pooling(const JsonValue& settings) {
  std::optional<Pooling> pooling;
  for (const auto& [key, value] : settings.members()) {
    const bool is_named = key == "pooling_mode" && value.present();
    if (!is_named && !(key.starts_with("pooling_mode_") && value.boolean_or(false))) continue;
    const auto mode = is_named ? std::ranges::find(modes, value.text(), &Mode::name)
                               : std::ranges::find(modes, key, &Mode::flag);
    if (mode == modes.end() || pooling.value_or(mode->pooling) != mode->pooling) {
      value.reject_as_unimplemented();
    }
    pooling = mode->pooling;
  }
  return pooling;
}

std::map<std::string, std::string> read_embedding_files(const ModelSource& source) {
  std::map<std::string, std::string> files;
  const auto take = [&](const std::string& name) {
    const std::optional<Path> path = source.find(name);
    if (path) files[name] = name.ends_with(".json") ? read_text_file(*path) : read_file(*path);
    return path.has_value();
  };
  if (!take("modules.json")) {
    take(settings_file);
    return files;
  }
  take("sentence_bert_config.json");
  take("config_sentence_transformers.json");
  const std::vector<JsonValue> modules =
      JsonValue::parse(files["modules.json"], source.name() + "/modules.json").items();
  for (const JsonValue& module : modules) {
    const std::string folder = module["path"].text();
    if (folder.empty() || module["type"].text().ends_with("Normalize")) continue;
    if (!is_plain_name(folder)) module["path"].reject("but should be the name of a folder");
    take(folder + "/config.json");
    if (module["type"].text().ends_with("Dense")) take(folder + "/model.safetensors");
  }
  return files;
}

std::map<std::string, std::string> embedding_files_of(Pooling pooling, int64_t width) {
  const auto module = [](int index, const char* folder, const std::string& type) {
    return nlohmann::json{{"idx", index},
                          {"name", std::to_string(index)},
                          {"path", folder},
                          {"type", "sentence_transformers.models." + type}};
  };
  nlohmann::json settings{{"word_embedding_dimension", width}};
  for (const Mode& mode : modes) settings[mode.flag] = mode.pooling == pooling;
  return {{"modules.json",
           nlohmann::json::array({module(0, "", "Transformer"), module(1, "1_Pooling", "Pooling")})
               .dump(2)},
          {settings_file, settings.dump(2)}};
}

void write_embedding_files(const std::map<std::string, std::string>& files, const Path& folder) {
  for (const auto& [name, contents] : files) {
    make_folders((folder / name).parent_path());
    write_file(folder / name, contents);
  }
}

std::optional<Pooling> declared_pooling(const ModelSource& source) {
  if (source.is_gguf()) return read_gguf_pooling(Gguf(source.gguf_path()));
  const std::optional<Path> path = source.find(settings_file);
  if (!path) return std::nullopt;
  refuse_other_modules(source);
  return read_pooling(JsonValue::read(*path));
}

bool declares_pooling(const ModelSource& source) {
  return source.is_gguf() ? GgufSettings(Gguf(source.gguf_path()))[gguf_key].number_or(0) > 0
                          : source.find(settings_file).has_value();
}

void write_pooling(const ModelSource& source, const ModelConfig& config, GgufMetadata& metadata) {
  const std::optional<Pooling> pooling = declared_pooling(source);
  if (!pooling) return;
  const GgufWriter out{metadata, find_family(config.family).names.gguf};
  metadata.set_integer(out.key(gguf_key),
                       std::ranges::find(modes, *pooling, &Mode::pooling)->number);
}

}  // namespace ingot
