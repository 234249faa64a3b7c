#include <fmt/ranges.h>

#include <algorithm>
#include <set>

#include "core/error.h"
#include "core/terminal.h"
#include "formats/gguf_names.h"
#include "formats/hub.h"
#include "formats/model_origin.h"

namespace ingot {
namespace {

class HubOrigin final : public ModelOrigin {
 public:
  HubOrigin(const HubName& name, const HubOptions& options)
      : name_(name), repository_(name, options) {}

  std::optional<Path> find(const std::string& file) override { return repository_.fetch(file); }

  std::optional<MappedFile> map_remote(const std::string& file) override {
    return repository_.map_remote(file);
  }

  std::optional<std::string> gguf_name() override {
    if (!has_chosen_) gguf_name_ = name_.tag ? choose_tagged(*name_.tag) : choose_untagged();
    has_chosen_ = true;
    return gguf_name_;
  }

  std::vector<std::string> file_names() override { return repository_.list_files(); }

  void explain_lack(const std::string& name, std::string_view what) const override {
    if (!repository_.unreachable().empty()) {
      fail("{} is not a folder, the cache has no {} under that name, and {}", name, what,
           repository_.unreachable());
    }
    if (!gguf_name_) fail("{} is not a folder, and the hub has no {} under that name", name, what);
  }

 private:
  std::string choose_tagged(const std::string& tag) {
    const std::vector<std::string> files = repository_.list_files();
    const std::vector<std::string> models = gguf_models(files);
    std::vector<std::string> tagged = models;
    std::erase_if(tagged, [&](const std::string& file) { return !has_tag(file, tag); });
    if (!tagged.empty()) return first_whole(tagged, files);
    if (!repository_.unreachable().empty()) {
      fail("the cache has no {} file of {}, and {}", tag, name_.model, repository_.unreachable());
    }
    if (models.empty()) fail("the hub has no GGUF file under the name {}", name_.model);
    fail("{} has no {} file. It has {}.", name_.model, tag, fmt::join(models, ", "));
  }

  std::optional<std::string> choose_untagged() {
    if (offers_safetensors([&](const char* file) { return repository_.has(file); }))
      return std::nullopt;
    const std::vector<std::string> files = repository_.list_files();
    std::vector<std::string> models = gguf_models(files);
    if (models.empty()) return std::nullopt;
    std::ranges::stable_sort(models, {}, preference_for);
    std::string chosen = first_whole(models, files);
    print_note(
        fmt::format("using {}. To choose another file, name {}:TYPE.\n", chosen, name_.model));
    return chosen;
  }

  /// The first model that has all its parts, which is settled before any of them is downloaded.
  std::string first_whole(const std::vector<std::string>& models,
                          const std::vector<std::string>& files) const {
    const std::set<std::string> present(files.begin(), files.end());
    std::string missing;
    for (const std::string& model : models) {
      const std::vector<std::string> parts = parts_of(model);
      const auto gap = std::ranges::find_if(
          parts, [&](const std::string& part) { return !present.contains(part); });
      if (gap == parts.end()) return model;
      if (missing.empty()) missing = *gap;
    }
    if (repository_.unreachable().empty()) fail("{} lacks the part {}", name_.model, missing);
    fail("the cache lacks the part {} of {}, and {}", missing, name_.model,
         repository_.unreachable());
  }

  HubName name_;
  HubRepository repository_;
  bool has_chosen_ = false;
  std::optional<std::string> gguf_name_;
};

}  // namespace

std::shared_ptr<ModelOrigin> hub_origin(const HubName& name, const HubOptions& options) {
  return std::make_shared<HubOrigin>(name, options);
}

}  // namespace ingot
