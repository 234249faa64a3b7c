#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "formats/http.h"
#include "ingot/model_source.h"

namespace ingot {

/// One version of a file.
struct HubBlob {
  std::string commit;
  std::string etag;
  std::optional<size_t> size_bytes;
};

/// Names from users and servers become parts of paths and URLs, so their alphabet is narrow.
bool is_hub_identifier(std::string_view text);

/// Whether a revision is a commit's whole id, rather than a branch or a tag.
inline bool is_commit(std::string_view revision) {
  return revision.size() == 40 &&
         revision.find_first_not_of("0123456789abcdef") == std::string_view::npos;
}

/// The requests about one model or data set. A hub that does not serve them is a NetworkError, with
/// its reason.
class HubClient {
 public:
  HubClient(std::string name, HubOptions options, bool is_data_set = false);

  /// Nothing if the revision has no such file. Only a `patient` request waits out a rate limit.
  std::optional<HubBlob> look_up(const std::string& revision, const std::string& file,
                                 bool patient = true);

  /// With their folders.
  std::vector<std::string> list_files(const std::string& revision, bool patient);

  /// Continues what `path` holds until it is the whole file, with the right hash.
  void download(const std::string& file, const HubBlob& blob, const Path& path);

  /// Fills `destination` with the file's bytes from `offset` on.
  void read(const std::string& file, const HubBlob& blob, size_t offset,
            std::span<std::byte> destination);

 private:
  const HttpClient& http();
  std::string url_of(const std::string& revision, const std::string& file);
  HttpResponse send(const HttpRequest& request, bool patient);
  HttpResponse follow(HttpRequest request);
  [[noreturn]] void refuse(const HttpResponse& response) const;
  void continue_download(const std::string& file, const HubBlob& blob, const File& partial);

  std::string name_;
  HubOptions options_;
  bool is_data_set_;
  std::optional<HttpClient> http_;
};

}  // namespace ingot
