#include "ingot/model_source.h"

#include <algorithm>
#include <cctype>
#include <cstdlib>

#include "core/error.h"
#include "formats/file.h"
#include "formats/hub.h"

namespace ingot {
namespace {

std::string environment(const char* name, const std::string& fallback = {}) {
  const char* value = std::getenv(name);
  return value != nullptr && *value != '\0' ? value : fallback;
}

bool is_switched_on(std::string value) {
  for (char& letter : value) letter = static_cast<char>(std::tolower(letter & 0xFF));
  return value == "1" || value == "on" || value == "yes" || value == "true";
}

}  // namespace

HubOptions HubOptions::from_environment() {
  const std::string caches = environment("XDG_CACHE_HOME", environment("HOME", ".") + "/.cache");
  const std::string home = environment("HF_HOME", caches + "/huggingface");

  HubOptions options;
  options.endpoint = environment("HF_ENDPOINT", options.endpoint);
  options.cache = environment("HF_HUB_CACHE", home + "/hub");
  options.offline = is_switched_on(environment("HF_HUB_OFFLINE"));
  options.token = environment("HF_TOKEN");
  // Where `hf auth login` leaves it.
  if (const Path saved = home + "/token"; options.token.empty() && is_file(saved)) {
    options.token = read_file(saved);
  }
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
  if (is_file(name_)) fail("{} is a file. Give the folder that holds the model.", name_);
  if (!is_hub_name(name_)) fail("there is no folder {}", name_);
  repository_ = std::make_shared<HubRepository>(name_, options);
  finder_ = [repository = repository_](const std::string& file) { return repository->fetch(file); };
}

ModelSource::ModelSource(std::string name, Finder finder)
    : name_(std::move(name)), finder_(std::move(finder)) {}

std::optional<Path> ModelSource::find(const std::string& file) const {
  if (!is_plain_name(file)) fail("{} is not the name of a file in {}", file, name_);
  return finder_(file);
}

Path ModelSource::require(const std::string& file) const {
  if (auto path = find(file)) return *std::move(path);
  fail_for_lack_of(file);
}

void ModelSource::fail_for_lack_of(std::string_view what) const {
  if (!repository_) fail("{} has no {}", name_, what);
  if (repository_->unreachable().empty()) {
    fail("{} is not a folder, and the hub has no {} under that name", name_, what);
  }
  fail("{} is not a folder, the cache has no {} under that name, and {}", name_, what,
       repository_->unreachable());
}

}  // namespace ingot
