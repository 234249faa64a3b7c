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
#include "formats/gguf_names.h"
#include "formats/hub.h"
#include "formats/impostor.h"
#include "formats/model_origin.h"
#include "formats/text_file.h"
#include "os/environment.h"

namespace ingot {
namespace {

/// As huggingface_hub reads a path that no shell has expanded: with ~, $NAME and ${NAME} for a
/// part.
Path expanded(const Path& path) {
  Path result = path.root_path();
  for (const Path& part : path.relative_path()) {
    std::string text = part.string();
    if (text == "~" && result.empty()) text = os::home_folder().empty() ? "." : os::home_folder();
    if (text.starts_with('$')) {
      const bool is_braced = text.starts_with("${") && text.ends_with('}');
      text = os::variable(is_braced ? text.substr(2, text.size() - 3) : text.substr(1), text);
    }
    result /= result.empty() ? Path(text) : Path(text).relative_path();
  }
  return result;
}

bool is_switched_on(const std::string& setting) {
  const std::string value = lower_case(setting);
  return value == "1" || value == "on" || value == "yes" || value == "true";
}

bool is_mmproj(const std::string& name) {
  return name.ends_with(".gguf") && lower_case(name).find("mmproj") != std::string::npos;
}

class FinderOrigin final : public ModelOrigin {
 public:
  explicit FinderOrigin(ModelSource::Finder finder) : finder_(std::move(finder)) {}

  std::optional<Path> find(const std::string& file) override { return finder_(file); }

 private:
  ModelSource::Finder finder_;
};

class FolderOrigin final : public ModelOrigin {
 public:
  FolderOrigin(Path folder, std::optional<std::string> gguf_name)
      : folder_(std::move(folder)), gguf_name_(std::move(gguf_name)) {}

  std::optional<Path> find(const std::string& file) override {
    const Path path = folder_ / file;
    return is_file(path) ? std::optional(path) : std::nullopt;
  }

  std::optional<std::string> gguf_name() override { return gguf_name_; }

  std::vector<std::string> file_names() override {
    return names_in(folder_.empty() ? "." : folder_);
  }

  void explain_lack(const std::string& name, std::string_view what) const override {
    if (gguf_name_) return;
    if (has_broken_swap(folder_)) {
      fail("{} has no {}, as a command was replacing its files. If that was cut off, run it again.",
           name, what);
    }
    const std::vector<std::string> models = gguf_models(names_in(folder_));
    if (models.empty()) return;
    fail("{} has no {}. To use a GGUF in it, name the file: {}.", name, what,
         fmt::join(models, ", "));
  }

 private:
  Path folder_;
  std::optional<std::string> gguf_name_;
};

/// One of its parts, if a split GGUF is the only model in the folder.
std::optional<std::string> split_gguf_in(const Path& folder) {
  if (has_broken_swap(folder) ||
      offers_safetensors([&](const char* file) { return is_file(folder / file); })) {
    return std::nullopt;
  }
  const std::vector<std::string> names = names_in(folder);
  const std::vector<std::string> models = gguf_models(names);
  if (models.size() != 1 || !GgufPartName::parse(models.front())) return std::nullopt;
  // The first may be the one that is missing.
  return *std::ranges::find_first_of(names, parts_of(models.front()));
}

std::shared_ptr<ModelOrigin> origin_of(const Path& path, const HubOptions& options) {
  const std::string name = path.string();
  if (is_folder(path)) return std::make_shared<FolderOrigin>(path, split_gguf_in(path));
  if (is_file(path)) {
    if (const MappedFile file(path); !text_of(file.bytes()).starts_with(gguf_magic)) {
      if (!name.ends_with(".safetensors")) reject_impostor(text_of(file.bytes()), name);
      fail("{} is a file, but not a GGUF. Give the folder that holds the model.", name);
    }
    return std::make_shared<FolderOrigin>(path.parent_path(), path.filename().string());
  }
  if (lower_case(name).ends_with(".gguf")) fail("there is no file {}", name);
  const std::optional<HubName> parts = HubName::parse(name);
  if (!parts) fail("there is no folder {}", name);
  return hub_origin(*parts, options);
}

}  // namespace

HubOptions HubOptions::from_environment() {
  const std::string caches = os::variable("XDG_CACHE_HOME", "~/.cache");
  const std::string home = os::variable("HF_HOME", caches + "/huggingface");

  HubOptions options;
  options.endpoint = os::variable("HF_ENDPOINT", options.endpoint);
  options.cache =
      expanded(os::variable("HF_HUB_CACHE", os::variable("HUGGINGFACE_HUB_CACHE", home + "/hub")));
  options.offline =
      is_switched_on(os::variable("HF_HUB_OFFLINE", os::variable("TRANSFORMERS_OFFLINE")));
  if (is_switched_on(os::variable("HF_HUB_DISABLE_IMPLICIT_TOKEN"))) return options;

  options.token = os::variable("HF_TOKEN", os::variable("HUGGING_FACE_HUB_TOKEN"));
  // Where `hf auth login` leaves it.
  const Path saved = expanded(os::variable("HF_TOKEN_PATH", home + "/token"));
  if (options.token.empty() && is_file(saved)) options.token = read_text_file(saved);
  std::erase_if(options.token, [](unsigned char letter) { return std::isspace(letter) != 0; });
  return options;
}

ModelSource::ModelSource(const Path& folder_or_name, const HubOptions& options)
    : name_(folder_or_name.string()), origin_(origin_of(folder_or_name, options)) {}

ModelSource::ModelSource(std::string name, Finder finder)
    : name_(std::move(name)), origin_(std::make_shared<FinderOrigin>(std::move(finder))) {}

bool ModelSource::is_gguf() const { return origin_->gguf_name().has_value(); }

std::string ModelSource::gguf_name() const {
  if (auto file = origin_->gguf_name()) return *std::move(file);
  fail("{} is not a GGUF file", name_);
}

Path ModelSource::gguf_path() const {
  if (auto path = origin_->find(gguf_name())) return *std::move(path);
  fail_for_lack_of(gguf_name());
}

std::optional<Path> ModelSource::find_mmproj() const {
  std::vector<std::string> names = origin_->file_names();
  std::erase_if(names, [](const std::string& name) { return !is_mmproj(name); });
  if (names.empty()) return std::nullopt;
  // Those of one model differ only in the type that their names end with.
  const auto stem_of = [](const std::string& name) { return name.substr(0, name.rfind('-')); };
  if (std::ranges::count(names, stem_of(names.front()), stem_of) != std::ssize(names))
    fail("{} lies beside {}. Choose one with --mmproj.", name_, fmt::join(names, " and "));
  const auto half = std::ranges::find_if(names, [](const auto& it) { return has_tag(it, "F16"); });
  return origin_->find(half != names.end() ? *half : names.front());
}

std::optional<Path> ModelSource::find(const std::string& file) const {
  if (!is_plain_path(file)) fail("{} is not the name of a file in {}", file, name_);
  return is_gguf() ? std::nullopt : origin_->find(file);
}

Path ModelSource::require(const std::string& file) const {
  if (auto path = find(file)) return *std::move(path);
  fail_for_lack_of(file);
}

void ModelSource::fail_for_lack_of(std::string_view what) const {
  origin_->explain_lack(name_, what);
  fail("{} has no {}", name_, what);
}

std::optional<MappedFile> ModelSource::map_weights(const std::string& file) const {
  if (!downloads_weights_) {
    if (auto remote = origin_->map_remote(file)) return remote;
  }
  const std::optional<Path> path = origin_->find(file);
  return path ? std::optional(MappedFile(*path)) : std::nullopt;
}

ModelSource ModelSource::without_downloading_weights() const {
  ModelSource copy = *this;
  copy.downloads_weights_ = false;
  return copy;
}

}  // namespace ingot
