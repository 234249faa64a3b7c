#include "formats/hub.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <charconv>
#include <utility>

#include "core/error.h"
#include "formats/json.h"

namespace ingot {
namespace {

constexpr int max_redirects = 10;
// Attempts in a row that may break without adding a byte.
constexpr int max_fruitless_attempts = 3;
constexpr size_t max_listing_bytes = size_t{16} << 20;

/// Names from users and servers become parts of paths and URLs, so their alphabet is narrow.
bool is_identifier(std::string_view text) {
  return !text.empty() && text.size() <= 128 && text.front() != '.' && text.front() != '-' &&
         std::ranges::all_of(text, [](unsigned char letter) {
           return std::isalnum(letter) != 0 || letter == '-' || letter == '_' || letter == '.';
         });
}

/// The scheme, host and port.
std::string_view origin(std::string_view url) {
  const size_t scheme_end = url.find("://");
  return url.substr(0, url.find('/', scheme_end == std::string_view::npos ? 0 : scheme_end + 3));
}

std::string folder_name(std::string name) {
  if (const size_t slash = name.find('/'); slash != std::string::npos) name.replace(slash, 1, "--");
  return "models--" + name;
}

std::optional<size_t> parse_size(std::string_view text) {
  size_t size = 0;
  const auto result = std::from_chars(text.data(), text.data() + text.size(), size);
  return result.ec == std::errc() ? std::optional(size) : std::nullopt;
}

[[noreturn]] void fail_with_status(long status) {
  const bool refused = status == 401 || status == 403;
  throw NetworkError(fmt::format(
      "HTTP {}{}", status,
      refused ? "; check the name, and set HF_TOKEN for a private or gated model" : ""));
}

}  // namespace

bool is_hub_name(std::string_view name) {
  const size_t slash = name.find('/');
  return is_identifier(name.substr(0, slash)) &&
         (slash == std::string_view::npos || is_identifier(name.substr(slash + 1)));
}

HubRepository::HubRepository(std::string name, HubOptions options)
    : name_(std::move(name)),
      options_(std::move(options)),
      folder_(options_.cache / folder_name(name_)) {
  while (options_.endpoint.ends_with('/')) options_.endpoint.pop_back();
  if (options_.offline) fall_back_to_cache("HF_HUB_OFFLINE forbids downloads");
}

std::optional<Path> HubRepository::fetch(const std::string& file) {
  if (auto path = find_cached(file)) return path;
  if (!unreachable_.empty()) return std::nullopt;
  if (!commit_.empty() && is_file(folder_ / ".no_exist" / commit_ / file)) return std::nullopt;

  std::optional<Blob> blob;
  try {
    blob = look_up(file);
  } catch (const NetworkError& error) {
    // Amid a download, carrying on without a file that may exist could change the results.
    if (!commit_.empty()) fail("cannot download {} of {}: {}", file, name_, error.what());
    fall_back_to_cache(fmt::format("{} did not serve it: {}", options_.endpoint, error.what()));
    return find_cached(file);
  }

  if (!blob) {
    if (commit_.empty()) return std::nullopt;
    make_folders(folder_ / ".no_exist" / commit_);
    const File marker(folder_ / ".no_exist" / commit_ / file, File::Mode::append);
    return std::nullopt;
  }
  if (!find_cached(file)) download(file, *blob);
  if (recorded_commit() != commit_) record_commit();
  return find_cached(file);
}

std::vector<std::string> HubRepository::list_files() {
  if (unreachable_.empty()) {
    try {
      return request_listing();
    } catch (const NetworkError& error) {
      fall_back_to_cache(fmt::format("{} did not serve it: {}", options_.endpoint, error.what()));
    }
  }
  std::vector<std::string> files;
  if (commit_.empty()) return files;
  std::error_code ignored;
  for (const auto& entry :
       std::filesystem::directory_iterator(folder_ / "snapshots" / commit_, ignored)) {
    if (is_file(entry.path())) files.push_back(entry.path().filename().string());
  }
  return files;
}

std::vector<std::string> HubRepository::request_listing() {
  std::string body;
  const auto on_body = [&](long, Bytes piece) {
    body += text_of(piece);
    if (body.size() > max_listing_bytes) fail("the hub's list of files in {} is too long", name_);
  };
  const std::string url = fmt::format("{}/api/models/{}/revision/main", options_.endpoint, name_);
  const HttpResponse response = send({.url = url, .on_body = on_body});
  if (response.status == 404) return {};
  if (response.status / 100 != 2) fail_with_status(response.status);

  std::vector<std::string> files;
  for (const JsonValue& file : JsonValue::parse(body, url)["siblings"].items()) {
    if (is_plain_name(file["rfilename"].text())) files.push_back(file["rfilename"].text());
  }
  return files;
}

std::optional<Path> HubRepository::find_cached(const std::string& file) const {
  const Path path = folder_ / "snapshots" / commit_ / file;
  return !commit_.empty() && is_file(path) ? std::optional(path) : std::nullopt;
}

std::string HubRepository::recorded_commit() const {
  if (!is_file(folder_ / "refs/main")) return {};
  const std::string text = read_file(folder_ / "refs/main");
  const std::string commit = text.substr(0, text.find_first_of("\r\n"));
  return is_identifier(commit) ? commit : "";
}

void HubRepository::record_commit() const {
  const File lock(lock_path("refs"), File::Mode::append);
  lock.lock();
  make_folders(folder_ / "refs");
  write_file(folder_ / "refs/main", commit_);
}

Path HubRepository::lock_path(const std::string& name) const {
  const Path locks = options_.cache / ".locks" / folder_.filename();
  make_folders(locks);
  return locks / (name + ".lock");
}

void HubRepository::fall_back_to_cache(std::string reason) {
  unreachable_ = std::move(reason);
  commit_ = recorded_commit();
}

std::string HubRepository::url_of(const std::string& file) const {
  return fmt::format("{}/{}/resolve/{}/{}", options_.endpoint, name_,
                     commit_.empty() ? "main" : commit_, escape_for_url(file));
}

HttpResponse HubRepository::send(HttpRequest request) {
  if (!client_) client_.emplace();
  for (int redirects = 0; redirects <= max_redirects; ++redirects) {
    const bool at_endpoint = origin(request.url) == origin(options_.endpoint);
    request.bearer_token = at_endpoint ? options_.token : "";
    HttpResponse response = client_->send(request);
    // The hub describes a large file in the very response that points to its storage.
    const bool described = !request.on_body && !response.header("x-linked-etag").empty();
    if (response.redirect.empty() || described) return response;
    request.url = response.redirect;
  }
  throw NetworkError("too many redirects");
}

std::optional<HubRepository::Blob> HubRepository::look_up(const std::string& file) {
  const HttpResponse response = send({.url = url_of(file)});
  if (response.status == 404) return std::nullopt;
  if (response.status >= 400) fail_with_status(response.status);

  std::string etag = response.header("x-linked-etag");
  if (etag.empty()) etag = response.header("etag");
  if (etag.starts_with("W/")) etag.erase(0, 2);
  std::erase(etag, '"');
  const std::string commit = commit_.empty() ? response.header("x-repo-commit") : commit_;
  if (!is_identifier(etag) || !is_identifier(commit)) {
    throw NetworkError("its answer lacks a valid ETag or X-Repo-Commit");
  }
  commit_ = commit;

  Blob blob{etag, parse_size(response.header("x-linked-size"))};
  if (!blob.size_bytes && response.redirect.empty()) {
    blob.size_bytes = parse_size(response.header("content-length"));
  }
  return blob;
}

void HubRepository::download(const std::string& file, const Blob& blob) {
  make_folders(folder_ / "blobs");
  const File lock(lock_path(blob.etag), File::Mode::append);
  lock.lock();

  if (const Path path = folder_ / "blobs" / blob.etag; !is_file(path)) {
    const Path partial_path = path.string() + ".incomplete";
    const File partial(partial_path, File::Mode::append);
    size_t most_bytes = partial.size_bytes();
    for (int fruitless = 1;; ++fruitless) {
      try {
        continue_download(file, blob, partial);
        break;
      } catch (const NetworkError& error) {
        if (partial.size_bytes() > most_bytes) fruitless = 0;
        most_bytes = std::max(most_bytes, partial.size_bytes());
        if (fruitless == max_fruitless_attempts) {
          fail("cannot download {} of {}: {}. Run again to continue from {}.", file, name_,
               error.what(), format_bytes(partial.size_bytes()));
        }
      }
    }
    partial.flush();
    move_file(partial_path, path);
  }
  add_to_snapshot(file, blob);
}

void HubRepository::continue_download(const std::string& file, const Blob& blob,
                                      const File& partial) {
  if (!blob.size_bytes || partial.size_bytes() > *blob.size_bytes) partial.truncate();
  size_t done_bytes = partial.size_bytes();
  if (done_bytes == blob.size_bytes) return;

  bool started = false;
  const auto on_body = [&](long status, Bytes piece) {
    // A server that ignores the range sends the file from its start.
    if (!std::exchange(started, true) && status != 206) {
      partial.truncate();
      done_bytes = 0;
    }
    done_bytes += piece.size();
    if (blob.size_bytes && done_bytes > *blob.size_bytes) {
      partial.truncate();
      fail("cannot download {} of {}: the server sent more than it announced", file, name_);
    }
    partial.write(piece);
    if (options_.on_progress) options_.on_progress({file, done_bytes, blob.size_bytes.value_or(0)});
  };
  const HttpResponse response =
      send({.url = url_of(file), .first_byte = done_bytes, .on_body = on_body});
  if (response.status / 100 != 2) fail_with_status(response.status);
  if (blob.size_bytes && done_bytes != *blob.size_bytes) throw NetworkError("it ended early");
}

void HubRepository::add_to_snapshot(const std::string& file, const Blob& blob) const {
  const Path link = folder_ / "snapshots" / commit_ / file;
  make_folders(link.parent_path());
  if (is_file(link)) return;
  remove_file(link);
  std::error_code error;
  std::filesystem::create_symlink(Path("../../blobs") / blob.etag, link, error);
  // Some file systems have no links.
  if (error) move_file(folder_ / "blobs" / blob.etag, link);
}

}  // namespace ingot
