#include <fmt/ranges.h>

#include <algorithm>

#include "command.h"
#include "core/error.h"
#include "formats/gguf_names.h"
#include "formats/hub_cache.h"
#include "output.h"

namespace ingot::cli {
namespace {

Json to_json(const CachedModel& model) {
  return {{"name", model.name},
          {"folder", model.folder.string()},
          {"size_bytes", model.size_bytes},
          {"safetensors", model.has_safetensors},
          {"gguf_files", model.gguf_files}};
}

std::string describe_weights(const CachedModel& model) {
  std::vector<std::string> kinds;
  if (model.has_safetensors) kinds.emplace_back("safetensors");
  for (const std::string& file : gguf_models(model.gguf_files)) {
    const std::vector<std::string> parts = parts_of(file);
    const auto cached_count = std::ranges::count_if(parts, [&](const std::string& part) {
      return std::ranges::binary_search(model.gguf_files, part);
    });
    kinds.push_back(parts.size() == 1
                        ? file
                        : fmt::format("{} ({} of {} parts)", file, cached_count, parts.size()));
  }
  return kinds.empty() ? "no complete safetensors or GGUF"
                       : fmt::format("{}", fmt::join(kinds, ", "));
}

class Models final : public Command {
 public:
  Flags flags() override { return {}; }

  int run(const CommonOptions& common) override {
    const Path cache = HubOptions::from_environment().cache;
    const std::vector<CachedModel> models = cached_models(cache);
    Json listed = Json::array();
    size_t total_bytes = 0;
    size_t name_width = 0;
    for (const CachedModel& model : models) {
      listed.push_back(to_json(model));
      total_bytes += model.size_bytes;
      name_width = std::max(name_width, model.name.size());
    }
    if (common.json) {
      print_json({{"cache", cache.string()}, {"size_bytes", total_bytes}, {"models", listed}});
      return 0;
    }
    for (const CachedModel& model : models) {
      print_text(fmt::format("{:{}}  {:>10}  {}\n", model.name, name_width,
                             format_bytes(model.size_bytes), describe_weights(model)));
    }
    print_text(models.empty()
                   ? fmt::format("No models in {}\n", cache.string())
                   : fmt::format("{} in {}\n", format_bytes(total_bytes), cache.string()));
    return 0;
  }
};

}  // namespace

std::unique_ptr<Command> models_command() { return std::make_unique<Models>(); }

}  // namespace ingot::cli
