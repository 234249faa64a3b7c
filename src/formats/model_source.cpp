#include "ingot/model_source.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cctype>
#include <cstdlib>

#include "core/error.h"
#include "formats/ascii.h"
#include "formats/file.h"
#include "formats/folder_contents.h"
#include "formats/gguf_layout.h"
#include "formats/hub.h"
#include "formats/impostor.h"
#include "formats/text_file.h"

namespace ingot {
namespace {

std::string environment(const char* name, const std::string& fallback = {}) {
  const char* value = std::getenv(name);
  return value != nullptr && *value != '\0' ? value : fallback;
}

/// As huggingface_hub reads a path that no shell has expanded: with ~, $NAME and ${NAME} for a
/// part.
Path expanded(const Path& path) {
  Path result;
  for (const Path& part : path) {
    std::string text = part.string();
    if (text == "~" && result.empty()) text = environment("HOME", ".");
    if (text.starts_with('$')) {
      const bool is_braced = text.starts_with("${") && text.ends_with('}');
      text =
          environment((is_braced ? text.substr(2, text.size() - 3) : text.substr(1)).c_str(), text);
    }
    result /= result.empty() ? Path(text) : Path(text).relative_path();
  }
  return result;
}

bool is_switched_on(const std::string& setting) {
  const std::string value = lower_case(setting);
  return value == "1" || value == "on" || value == "yes" || value == "true";
}

/// Vision projectors ("mmproj") are GGUF files too, and carry the same tags.
bool is_gguf_model(const std::string& file) {
  const std::string name = lower_case(file);
  return name.ends_with(".gguf") && name.find("mmproj") == std::string::npos;
}

bool has_tag(const std::string& file, const std::string& tag) {
  const std::string name = "-" + lower_case(file);
  const std::string ending = lower_case(tag) + ".gguf";
  return name.ends_with(ending) && name.size() > ending.size() &&
         std::isalnum(name[name.size() - ending.size() - 1] & 0xFF) == 0;
}

Path fetch_gguf(HubRepository& repository, const std::string& name, const std::string& tag) {
  std::vector<std::string> files = repository.list_files();
  std::erase_if(files, [](const std::string& file) { return !is_gguf_model(file); });
  // Of "model-Q6_K.gguf" and "model-UD-Q6_K.gguf", the plain one is meant.
  std::ranges::sort(files, {},
                    [](const std::string& file) { return std::pair(file.size(), file); });
  for (const std::string& file : files) {
    if (!has_tag(file, tag)) continue;
    if (auto path = repository.fetch(file)) return *std::move(path);
  }
  if (!repository.unreachable().empty()) {
    fail("the cache has no {} file of {}, and {}", tag, name, repository.unreachable());
  }
  if (files.empty()) fail("the hub has no GGUF file under the name {}", name);
  fail("{} has no {} file. It has {}.", name, tag, fmt::join(files, ", "));
}

}  // namespace

HubOptions HubOptions::from_environment() {
  const std::string caches = environment("XDG_CACHE_HOME", "~/.cache");
  const std::string home = environment("HF_HOME", caches + "/huggingface");

  HubOptions options;
  options.endpoint = environment("HF_ENDPOINT", options.endpoint);
  options.cache =
      expanded(environment("HF_HUB_CACHE", environment("HUGGINGFACE_HUB_CACHE", home + "/hub")));
  options.offline =
      is_switched_on(environment("HF_HUB_OFFLINE", environment("TRANSFORMERS_OFFLINE")));
  if (is_switched_on(environment("HF_HUB_DISABLE_IMPLICIT_TOKEN"))) return options;

  options.token = environment("HF_TOKEN", environment("HUGGING_FACE_HUB_TOKEN"));
  // Where `hf auth login` leaves it.
  const Path saved = expanded(environment("HF_TOKEN_PATH", home + "/token"));
  if (options.token.empty() && is_file(saved)) options.token = read_text_file(saved);
  std::erase_if(options.token, [](unsigned char letter) { return std::isspace(letter) != 0; });
  return options;
}

ModelSource::ModelSource(const Path& folder_or_name, const HubOptions& options)
    : name_(folder_or_name.string()) {
  if (is_folder(name_)) {
    finder_ = [folder_or_name](const std::string& file) {
      const Path path = folder_or_name / file;
      return is_file(path) ? std::optional(path) : std::nullopt;
    };
    return;
  }
  if (is_file(name_)) {
    if (const MappedFile file(name_); !text_of(file.bytes()).starts_with(gguf_magic)) {
      if (!name_.ends_with(".safetensors")) reject_impostor(text_of(file.bytes()), name_);
      fail("{} is a file, but not a GGUF. Give the folder that holds the model.", name_);
    }
    gguf_finder_ = [folder_or_name] { return folder_or_name; };
    return;
  }
  if (lower_case(name_).ends_with(".gguf")) fail("there is no file {}", name_);

  const std::optional<HubName> parts = HubName::parse(name_);
  if (!parts) fail("there is no folder {}", name_);
  repository_ = std::make_shared<HubRepository>(*parts, options);
  if (parts->tag) {
    const auto found = std::make_shared<Path>();
    gguf_finder_ = [repository = repository_, model = parts->model, tag = *parts->tag, found] {
      if (found->empty()) *found = fetch_gguf(*repository, model, tag);
      return *found;
    };
    return;
  }
  finder_ = [repository = repository_](const std::string& file) { return repository->fetch(file); };
}

ModelSource::ModelSource(std::string name, Finder finder)
    : name_(std::move(name)), finder_(std::move(finder)) {}

Path ModelSource::gguf_path() const {
  if (!is_gguf()) fail("{} is not a GGUF file", name_);
  return gguf_finder_();
}

std::optional<Path> ModelSource::find(const std::string& file) const {
  const Path parts = file;
  if (file.empty() ||
      !std::ranges::all_of(parts, [](const Path& it) { return is_plain_name(it.string()); }))
    fail("{} is not the name of a file in {}", file, name_);
  return is_gguf() ? std::nullopt : finder_(file);
}

Path ModelSource::require(const std::string& file) const {
  if (auto path = find(file)) return *std::move(path);
  fail_for_lack_of(file);
}

void ModelSource::fail_for_lack_of(std::string_view what) const {
  if (!repository_ && has_broken_swap(name_)) {
    fail("{} has no {}, as a command was replacing its files. If that was cut off, run it again.",
         name_, what);
  }
  if (!repository_ || is_gguf()) fail("{} has no {}", name_, what);
  if (repository_->unreachable().empty()) {
    fail("{} is not a folder, and the hub has no {} under that name", name_, what);
  }
  fail("{} is not a folder, the cache has no {} under that name, and {}", name_, what,
       repository_->unreachable());
}

}  // namespace ingot
