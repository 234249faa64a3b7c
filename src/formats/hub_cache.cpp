#include "formats/hub_cache.h"

#include <algorithm>
#include <set>

#include "core/error.h"
#include "core/terminal.h"
#include "formats/json.h"

namespace ingot {
namespace {

constexpr std::string_view model_prefix = "models--";

std::vector<Path> files_under(const Path& folder) {
  std::vector<Path> files;
  if (!is_folder(folder)) return files;
  for (const auto& entry : std::filesystem::recursive_directory_iterator(folder)) {
    if (is_file(entry.path())) files.push_back(entry.path());
  }
  return files;
}

/// Where the file system has no links, the snapshots hold the contents themselves.
size_t stored_bytes(const Path& folder) {
  std::set<Path> seen;
  size_t total = 0;
  for (const char* part : {"blobs", "snapshots"}) {
    for (const Path& file : files_under(folder / part)) {
      if (seen.insert(std::filesystem::canonical(file)).second)
        total += std::filesystem::file_size(file);
    }
  }
  return total;
}

void examine(CachedModel& model) {
  model.size_bytes = stored_bytes(model.folder);
  std::set<std::string> gguf_files;
  for (const std::string& commit : names_in(model.folder / "snapshots")) {
    const Path snapshot = model.folder / "snapshots" / commit;
    model.has_safetensors = model.has_safetensors || has_weights(snapshot);
    for (const std::string& file : files_in_snapshot(snapshot)) {
      if (file.ends_with(".gguf")) gguf_files.insert(file);
    }
  }
  model.gguf_files.assign(gguf_files.begin(), gguf_files.end());
}

}  // namespace

Path cache_folder(const Path& cache, std::string model, bool is_data_set) {
  if (const size_t slash = model.find('/'); slash != std::string::npos)
    model.replace(slash, 1, "--");
  return cache / (std::string(is_data_set ? "datasets--" : model_prefix) + model);
}

std::vector<std::string> files_in_snapshot(const Path& snapshot) {
  std::vector<std::string> files;
  for (const Path& file : files_under(snapshot))
    files.push_back(file.lexically_relative(snapshot).generic_string());
  std::ranges::sort(files);
  return files;
}

bool has_weights(const Path& snapshot) {
  const Path index = snapshot / "model.safetensors.index.json";
  return is_file(snapshot / "model.safetensors") ||
         is_file(snapshot / "adapter_model.safetensors") ||
         (is_file(index) &&
          std::ranges::all_of(JsonValue::read(index)["weight_map"].members(), [&](const auto& it) {
            return is_file(snapshot / it.second.text());
          }));
}

std::vector<CachedModel> cached_models(const Path& cache) {
  std::vector<CachedModel> models;
  for (const std::string& entry : names_in(cache)) {
    if (!entry.starts_with(model_prefix) || !is_folder(cache / entry)) continue;
    CachedModel model{.name = entry.substr(model_prefix.size()), .folder = cache / entry};
    if (const size_t dashes = model.name.find("--"); dashes != std::string::npos)
      model.name.replace(dashes, 2, "/");
    try {
      examine(model);
    } catch (const std::runtime_error& error) {
      warn("{} is listed only in part: {}", model.name, error.what());
    }
    models.push_back(std::move(model));
  }
  std::ranges::sort(models, {}, &CachedModel::name);
  return models;
}

}  // namespace ingot
