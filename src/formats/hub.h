#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "formats/file.h"
#include "formats/http.h"
#include "ingot/model_source.h"

namespace ingot {

/// Whether `name` has the form "owner/model" or "model".
bool is_hub_name(std::string_view name);

/// One model's main branch, in the cache layout that huggingface_hub also reads and writes:
///
///   models--OWNER--MODEL/refs/main              the commit
///   models--OWNER--MODEL/blobs/ETAG             a file's contents
///   models--OWNER--MODEL/snapshots/COMMIT/FILE  a link to its blob
///   models--OWNER--MODEL/.no_exist/COMMIT/FILE  marks a file that the commit lacks
class HubRepository {
 public:
  HubRepository(std::string name, HubOptions options);

  /// Downloads the file unless it is cached. Every file comes from the commit of the first.
  std::optional<Path> fetch(const std::string& file);

  /// The files outside subfolders: all of them, or those in the cache if the hub does not answer.
  std::vector<std::string> list_files();

  /// Why only the cache is consulted; empty while the hub answers.
  const std::string& unreachable() const { return unreachable_; }

 private:
  struct Blob {
    std::string etag;
    std::optional<size_t> size_bytes;
  };

  std::optional<Path> find_cached(const std::string& file) const;
  std::string recorded_commit() const;
  void record_commit() const;
  Path lock_path(const std::string& name) const;
  void fall_back_to_cache(std::string reason);
  std::string url_of(const std::string& file) const;
  HttpResponse send(HttpRequest request);
  std::vector<std::string> request_listing();
  std::optional<Blob> look_up(const std::string& file);
  void download(const std::string& file, const Blob& blob);
  void continue_download(const std::string& file, const Blob& blob, const File& partial);
  void add_to_snapshot(const std::string& file, const Blob& blob) const;

  std::string name_;
  HubOptions options_;
  Path folder_;
  std::string commit_;
  std::string unreachable_;
  std::optional<HttpClient> client_;
};

}  // namespace ingot
