#include "formats/hub.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "core/error.h"
#include "core/terminal.h"
#include "formats/gguf_names.h"
#include "formats/hub_cache.h"

namespace ingot {
namespace {

bool has_identifiers(const std::string& text, int64_t most) {
  const Path path = text;
  return !text.empty() && std::distance(path.begin(), path.end()) <= most &&
         text.find("//") == std::string::npos && std::ranges::all_of(path, [](const Path& part) {
           return is_hub_identifier(part.string());
         });
}

bool is_description(std::string_view file) {
  return file.ends_with(".json") || file.ends_with(".jinja") || file == "merges.txt";
}

}  // namespace

std::optional<HubName> HubName::parse(std::string_view text) {
  for (const std::string_view prefix :
       {"https://hf.co/", "https://huggingface.co/", "hf.co/", "huggingface.co/"}) {
    if (text.starts_with(prefix)) text.remove_prefix(prefix.size());
  }
  HubName name;
  if (const size_t colon = text.find(':'); colon != std::string_view::npos) {
    name.tag = text.substr(colon + 1);
    text = text.substr(0, colon);
  }
  const size_t at = text.find('@');
  name.model = text.substr(0, at);
  if (at != std::string_view::npos) name.revision = text.substr(at + 1);
  if (!has_identifiers(name.model, 2) || !has_identifiers(name.revision, 8)) return std::nullopt;
  return name;
}

HubRepository::HubRepository(const HubName& name, const HubOptions& options)
    : name_(name),
      endpoint_(options.endpoint),
      folder_(cache_folder(options.cache, name.model, name.is_data_set)),
      client_(name.model, options, name.is_data_set) {
  if (options.offline) unreachable_ = "HF_HUB_OFFLINE forbids downloads";
  if (options.offline || is_commit(name.revision)) commit_ = recorded_commit();
}

std::optional<Path> HubRepository::fetch(const std::string& file) {
  bool is_whole = true;
  for (const std::string& part : parts_of(file)) {
    if (const std::optional<HubBlob> blob = look_up_uncached(part)) keep(part, blob);
    is_whole = is_whole && find_cached(part);
  }
  if (is_whole && unreachable_.empty() && recorded_commit() != commit_) advance_reference();
  return find_cached(file);
}

bool HubRepository::has(const std::string& file) {
  return look_up_uncached(file) || find_cached(file);
}

std::optional<MappedFile> HubRepository::map_remote(const std::string& file) {
  const std::optional<HubBlob> blob = look_up_uncached(file);
  if (!blob || is_file(folder_ / "blobs" / blob->etag)) return std::nullopt;
  if (!blob->size_bytes) fail("the hub does not give the size of {} of {}", file, name_.model);
  return MappedFile(Path(name_.model) / file, *blob->size_bytes,
                    [this, file, blob = *blob](size_t offset, std::span<std::byte> destination) {
                      client_.read(file, blob, offset, destination);
                    });
}

std::optional<HubBlob> HubRepository::look_up_uncached(const std::string& file) {
  if (!unreachable_.empty() || is_settled(file)) return std::nullopt;
  std::optional<HubBlob> blob;
  try {
    const bool has_copy = commit_.empty() && has_model_offline();
    blob = client_.look_up(commit_.empty() ? name_.revision : commit_, file, !has_copy);
  } catch (const NetworkError& error) {
    // Amid a download, carrying on without a file that may exist could change the results.
    if (!commit_.empty() && commit_ != name_.revision)
      fail("cannot download {} of {}: {}", file, name_.model, error.what());
    fall_back_to_cache(error);
    return std::nullopt;
  }
  if (blob && commit_.empty()) commit_ = blob->commit;
  if (!blob && !commit_.empty()) keep(file, std::nullopt);
  // The first answer names the commit, under which the cache may have the file after all.
  return find_cached(file) ? std::nullopt : blob;
}

bool HubRepository::has_model_offline() const {
  if (recorded_commit().empty()) return false;
  const Path folder = snapshot(recorded_commit());
  return has_weights(folder) || !gguf_models(files_in_snapshot(folder)).empty();
}

std::vector<std::string> HubRepository::list_files() {
  if (unreachable_.empty()) {
    try {
      return client_.list_files(
          name_.revision, recorded_commit().empty() || !is_folder(snapshot(recorded_commit())));
    } catch (const NetworkError& error) {
      fall_back_to_cache(error);
    }
  }
  return commit_.empty() ? std::vector<std::string>() : files_in_snapshot(snapshot(commit_));
}

std::optional<Path> HubRepository::find_cached(const std::string& file) const {
  const Path path = snapshot(commit_) / file;
  return !commit_.empty() && is_file(path) ? std::optional(path) : std::nullopt;
}

bool HubRepository::is_settled(const std::string& file) const {
  return find_cached(file) || (!commit_.empty() && is_file(folder_ / ".no_exist" / commit_ / file));
}

std::string HubRepository::recorded_commit() const {
  if (is_commit(name_.revision)) return name_.revision;
  const Path reference = folder_ / "refs" / name_.revision;
  if (!is_file(reference)) return {};
  const std::string text = read_file(reference);
  const std::string commit = text.substr(0, text.find_first_of("\r\n"));
  return is_hub_identifier(commit) ? commit : "";
}

/// Offline, the reference is all that is known, so it moves only once the new commit can do what
/// the old one could.
void HubRepository::advance_reference() {
  if (const std::string earlier = recorded_commit(); !earlier.empty()) {
    if (has_weights(snapshot(earlier)) && !has_weights(snapshot(commit_))) return;
    try {
      for (const std::string& file : files_in_snapshot(snapshot(earlier))) {
        if (is_settled(file)) continue;
        const std::optional<HubBlob> blob = client_.look_up(commit_, file);
        if (!blob || is_description(file) || is_file(folder_ / "blobs" / blob->etag))
          keep(file, blob);
      }
    } catch (const Error& error) {
      return warn("offline, {} stays at its earlier version: {}", name_.model, error.what());
    }
  }
  const File lock(lock_path("refs"), File::Mode::append);
  lock.lock();
  const Path reference = folder_ / "refs" / name_.revision;
  make_folders(reference.parent_path());
  write_file(reference, commit_);
}

Path HubRepository::lock_path(const std::string& name) const {
  const Path locks = folder_.parent_path() / ".locks" / folder_.filename();
  make_folders(locks);
  return locks / (name + ".lock");
}

void HubRepository::fall_back_to_cache(const NetworkError& error) {
  unreachable_ = fmt::format("{} did not serve it: {}", endpoint_, error.what());
  commit_ = recorded_commit();
  if (!commit_.empty() && is_folder(snapshot(commit_)))
    warn("{} is read from the cache, as {}", name_.model, unreachable_);
}

void HubRepository::keep(const std::string& file, const std::optional<HubBlob>& blob) {
  const Path link = (blob ? snapshot(commit_) : folder_ / ".no_exist" / commit_) / file;
  if (!blob) {
    make_folders(link.parent_path());
    const File marker(link, File::Mode::append);
    return;
  }
  const File lock(lock_path(blob->etag), File::Mode::append);
  lock.lock();
  if (is_file(link)) return;
  const Path path = folder_ / "blobs" / blob->etag;
  if (!is_file(path)) {
    make_folders(path.parent_path());
    client_.download(file, {commit_, blob->etag, blob->size_bytes}, path.string() + ".incomplete");
    move_file(path.string() + ".incomplete", path);
  }
  make_folders(link.parent_path());
  remove_file(link);
  std::error_code error;
  std::filesystem::create_symlink(path.lexically_relative(link.parent_path()), link, error);
  // Some file systems have no links.
  if (error) move_file(path, link);
}

}  // namespace ingot
