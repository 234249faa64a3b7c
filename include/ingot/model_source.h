#pragma once

#include <concepts>
#include <cstddef>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

namespace ingot {

class MappedFile;
class ModelOrigin;

struct DownloadProgress {
  std::string_view file;
  size_t done_bytes = 0;
  size_t total_bytes = 0;  ///< 0 where the server does not say.
};

struct HubOptions {
  std::string endpoint = "https://huggingface.co";
  std::string token;  ///< Sent to the endpoint, and to no other server.
  std::filesystem::path cache;
  bool offline = false;
  std::function<void(const DownloadProgress&)> on_progress;

  /// Follows huggingface_hub's variables, such as HF_TOKEN, HF_HOME and HF_HUB_OFFLINE.
  static HubOptions from_environment();
};

/// Where a model's files come from: a folder, a GGUF file or, if nothing has that name, a model on
/// the hub. There "owner/model:Q4_K_M" names the GGUF whose name ends in that tag, and
/// "owner/model@v2" a branch, a tag or a commit. Without a tag, a repository that has only GGUF
/// files gives its Q4_K_M, or the nearest. Any part of a split GGUF stands for all, as does their
/// folder.
/// A hub file is downloaded into the Hugging Face cache when it is first asked for.
class ModelSource {
 public:
  /// Gives the local path of the file with this name, if there is one.
  using Finder = std::function<std::optional<std::filesystem::path>(const std::string& file)>;

  ModelSource(const std::filesystem::path& folder_or_name, const HubOptions& options);

  /// For files that are kept elsewhere. `name` is for errors.
  ModelSource(std::string name, Finder finder);

  /// Lets a string or a path stand wherever a source is expected.
  template <std::convertible_to<std::filesystem::path> Name>
  ModelSource(const Name& folder_or_name)
      : ModelSource(folder_or_name, HubOptions::from_environment()) {}

  const std::string& name() const { return name_; }

  /// Whether the whole model is a GGUF, which may take asking the hub. `find` then finds nothing.
  bool is_gguf() const;
  /// That file's local path. If it is split, the other parts are beside it.
  std::filesystem::path gguf_path() const;

  /// The local path of one of the model's files, if it has that file.
  std::optional<std::filesystem::path> find(const std::string& file) const;
  std::filesystem::path require(const std::string& file) const;

  /// Throws an error that says why `what` was not found.
  [[noreturn]] void fail_for_lack_of(std::string_view what) const;

  /// For the library's own use. What `map_weights` calls the GGUF.
  std::string gguf_name() const;
  /// The file beside that which has the towers for pictures and sounds, if there is one.
  std::optional<std::filesystem::path> find_mmproj() const;
  /// A safetensors or GGUF file, if the model has it.
  std::optional<MappedFile> map_weights(const std::string& file) const;
  /// A copy that leaves weights on the hub. They map as remote files, and can only be described.
  ModelSource without_downloading_weights() const;

 private:
  std::string name_;
  std::shared_ptr<ModelOrigin> origin_;
  bool downloads_weights_ = true;
};

}  // namespace ingot
