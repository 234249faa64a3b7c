#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "formats/hub_client.h"

namespace ingot {

/// "[hf.co/][OWNER/]MODEL[@REVISION][:TAG]", taken apart.
struct HubName {
  std::string model;
  std::string revision = "main";
  std::optional<std::string> tag;
  bool is_data_set = false;

  static std::optional<HubName> parse(std::string_view text);
};

/// One revision of a model, in the cache that hub_cache.h lays out.
class HubRepository {
 public:
  HubRepository(const HubName& name, const HubOptions& options);

  /// Downloads the file unless it is cached, and with a part of a split GGUF the other parts.
  /// Every file comes from the commit of the first.
  std::optional<Path> fetch(const std::string& file);

  /// Downloads nothing.
  bool has(const std::string& file);

  /// Nothing if `fetch` would download nothing. This object has to outlast the file's fetches.
  std::optional<MappedFile> map_remote(const std::string& file);

  /// All the files, or those in the cache if the hub does not answer.
  std::vector<std::string> list_files();

  /// Why only the cache is consulted; empty while the hub answers.
  const std::string& unreachable() const { return unreachable_; }

 private:
  Path snapshot(const std::string& commit) const { return folder_ / "snapshots" / commit; }
  /// Nothing if the file is cached, or if the hub lacks it or does not answer.
  std::optional<HubBlob> look_up_uncached(const std::string& file);
  bool has_model_offline() const;
  std::optional<Path> find_cached(const std::string& file) const;
  bool is_settled(const std::string& file) const;
  std::string recorded_commit() const;
  void advance_reference();
  Path lock_path(const std::string& name) const;
  void fall_back_to_cache(const NetworkError& error);
  void keep(const std::string& file, const std::optional<HubBlob>& blob);

  HubName name_;
  std::string endpoint_;
  Path folder_;
  HubClient client_;
  std::string commit_;
  std::string unreachable_;
};

}  // namespace ingot
