#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "formats/file.h"

namespace ingot {

struct HubName;
struct HubOptions;

/// The place that a ModelSource takes its files from.
class ModelOrigin {
 public:
  virtual ~ModelOrigin() = default;

  /// A file's local path, once it has been downloaded if need be.
  virtual std::optional<Path> find(const std::string& file) = 0;
  /// A file as a remote one, where `find` would have to download it.
  virtual std::optional<MappedFile> map_remote(const std::string& /*file*/) { return std::nullopt; }
  /// The file that holds the model, or a part of it, if that is a GGUF.
  virtual std::optional<std::string> gguf_name() { return std::nullopt; }
  /// All that it has, where that can be told.
  virtual std::vector<std::string> file_names() { return {}; }
  /// Throws if there is more to say than that the model `name` has no `what`.
  virtual void explain_lack(const std::string& /*name*/, std::string_view /*what*/) const {}
};

/// Whether a model or an adapter is there as safetensors. GGUF files beside them are passed over.
inline bool offers_safetensors(const std::function<bool(const char* file)>& has) {
  return has("model.safetensors") || has("model.safetensors.index.json") ||
         has("adapter_config.json");
}

std::shared_ptr<ModelOrigin> hub_origin(const HubName& name, const HubOptions& options);

}  // namespace ingot
