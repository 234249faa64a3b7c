#include "formats/hub_client.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <charconv>
#include <chrono>
#include <thread>
#include <utility>

#include "core/error.h"
#include "core/terminal.h"
#include "formats/hub_hash.h"
#include "formats/json.h"

namespace ingot {
namespace {

constexpr int max_redirects = 10;
// Attempts in a row that may break without adding a byte.
constexpr int max_fruitless_attempts = 3;
// The hub counts requests over five minutes.
constexpr int max_waits = 5;
constexpr int64_t max_wait_seconds = 600;
constexpr size_t max_listing_bytes = size_t{16} << 20;

/// The scheme, host and port.
std::string_view origin(std::string_view url) {
  const size_t scheme_end = url.find("://");
  return url.substr(0, url.find('/', scheme_end == std::string_view::npos ? 0 : scheme_end + 3));
}

std::optional<size_t> parse_size(std::string_view text) {
  size_t size = 0;
  const auto result = std::from_chars(text.data(), text.data() + text.size(), size);
  return result.ec == std::errc() ? std::optional(size) : std::nullopt;
}

/// 0 if asking again would not help.
int64_t seconds_to_wait(const HttpResponse& response, int wait_count) {
  if (response.status != 429 && response.status != 503) return 0;
  if (response.retry_seconds > 0 || response.status == 503) return response.retry_seconds;
  // Such as: "resolvers";r=0;t=55
  const std::string limit = response.header("ratelimit");
  const size_t reset = limit.rfind("t=");
  const size_t stated =
      reset == std::string::npos ? 0 : parse_size(limit.substr(reset + 2)).value_or(0);
  return stated > 0 ? static_cast<int64_t>(std::min<size_t>(stated, INT32_MAX))
                    : int64_t{1} << wait_count;
}

}  // namespace

bool is_hub_identifier(std::string_view text) {
  return !text.empty() && text.size() <= 128 && text.front() != '.' && text.front() != '-' &&
         std::ranges::all_of(text, [](unsigned char letter) {
           return std::isalnum(letter) != 0 || letter == '-' || letter == '_' || letter == '.';
         });
}

HubClient::HubClient(std::string name, HubOptions options, bool is_data_set)
    : name_(std::move(name)), options_(std::move(options)), is_data_set_(is_data_set) {
  while (options_.endpoint.ends_with('/')) options_.endpoint.pop_back();
}

const HttpClient& HubClient::http() { return http_ ? *http_ : http_.emplace(); }

std::string HubClient::url_of(const std::string& revision, const std::string& file) {
  std::string url = fmt::format("{}/{}{}/resolve/{}", options_.endpoint,
                                is_data_set_ ? "datasets/" : "", name_, http().escape(revision));
  for (const Path& part : Path(file)) url += "/" + http().escape(part.string());
  return url;
}

HttpResponse HubClient::follow(HttpRequest request) {
  for (int redirects = 0; redirects <= max_redirects; ++redirects) {
    const bool at_endpoint = origin(request.url) == origin(options_.endpoint);
    request.bearer_token = at_endpoint ? options_.token : "";
    HttpResponse response = http().send(request);
    // The hub describes a large file in the very response that points to its storage.
    const bool described = !request.on_body && !response.header("x-linked-etag").empty();
    if (response.redirect.empty() || described) return response;
    request.url = response.redirect;
  }
  throw NetworkError("too many redirects");
}

HttpResponse HubClient::send(const HttpRequest& request, bool patient) {
  for (int wait_count = 0;; ++wait_count) {
    HttpResponse response = follow(request);
    const int64_t seconds = seconds_to_wait(response, wait_count);
    if (!patient || seconds == 0 || seconds > max_wait_seconds || wait_count == max_waits)
      return response;
    warn("{} answers HTTP {}, and is asked again in {} s", options_.endpoint, response.status,
         seconds);
    std::this_thread::sleep_for(std::chrono::seconds(seconds));
  }
}

void HubClient::refuse(const HttpResponse& response) const {
  const std::string reason = response.header("x-error-message");
  const bool needs_token =
      options_.token.empty() && (response.status == 401 || response.status == 403);
  throw NetworkError(fmt::format(
      "HTTP {}{}{:.400}{}", response.status, reason.empty() ? "" : ": ", reason,
      needs_token ? "; check the name, and set HF_TOKEN for a private or gated model" : ""));
}

std::optional<HubBlob> HubClient::look_up(const std::string& revision, const std::string& file,
                                          bool patient) {
  const HttpResponse response = send({.url = url_of(revision, file)}, patient);
  if (response.header("x-error-code") == "RevisionNotFound")
    fail("{} has no revision {}", name_, revision);
  if (response.status == 404) return std::nullopt;
  if (response.status >= 400) refuse(response);

  std::string etag = response.header("x-linked-etag");
  if (etag.empty()) etag = response.header("etag");
  if (etag.starts_with("W/")) etag.erase(0, 2);
  std::erase(etag, '"');
  HubBlob blob{is_commit(revision) ? revision : response.header("x-repo-commit"), etag,
               parse_size(response.header("x-linked-size"))};
  if (!is_hub_identifier(etag) || !is_hub_identifier(blob.commit)) {
    throw NetworkError("its answer lacks a valid ETag or X-Repo-Commit");
  }
  if (!blob.size_bytes && response.redirect.empty()) {
    blob.size_bytes = parse_size(response.header("content-length"));
  }
  return blob;
}

std::vector<std::string> HubClient::list_files(const std::string& revision, bool patient) {
  std::string body;
  const auto on_body = [&](long, Bytes piece) {
    body += text_of(piece);
    if (body.size() > max_listing_bytes) fail("the hub's list of files in {} is too long", name_);
  };
  const std::string url =
      fmt::format("{}/api/{}/{}/revision/{}", options_.endpoint,
                  is_data_set_ ? "datasets" : "models", name_, http().escape(revision));
  const HttpResponse response = send({.url = url, .on_body = on_body}, patient);
  if (response.header("x-error-code") == "RevisionNotFound")
    fail("{} has no revision {}", name_, revision);
  if (response.status == 404) return {};
  if (response.status / 100 != 2) refuse(response);

  std::vector<std::string> files;
  for (const JsonValue& file : JsonValue::parse(body, url)["siblings"].items()) {
    if (is_plain_path(file["rfilename"].text())) files.push_back(file["rfilename"].text());
  }
  return files;
}

void HubClient::download(const std::string& file, const HubBlob& blob, const Path& path) {
  const File partial(path, File::Mode::append);
  size_t most_bytes = partial.size_bytes();
  for (int fruitless = 1;; ++fruitless) {
    try {
      continue_download(file, blob, partial);
      if (matches_etag(path, blob.etag)) return partial.flush();
      partial.truncate();
      throw NetworkError("its bytes do not have the hash that the hub gives");
    } catch (const NetworkError& error) {
      if (partial.size_bytes() > most_bytes) fruitless = 0;
      most_bytes = std::max(most_bytes, partial.size_bytes());
      if (fruitless == max_fruitless_attempts) {
        fail("cannot download {} of {}: {}. Run again to continue from {}.", file, name_,
             error.what(), format_bytes(partial.size_bytes()));
      }
    }
  }
}

void HubClient::read(const std::string& file, const HubBlob& blob, size_t offset,
                     std::span<std::byte> destination) {
  const bool is_whole = destination.size() == blob.size_bytes;
  const size_t last_byte = offset + destination.size() - 1;
  const auto on_body = [&](long status, Bytes piece) {
    if ((status != 206 && !is_whole) || piece.size() > destination.size())
      throw NetworkError("the server does not send ranges, so the model must be downloaded first");
    std::ranges::copy(piece, destination.begin());
    destination = destination.subspan(piece.size());
  };
  try {
    const HttpResponse response = send({.url = url_of(blob.commit, file),
                                        .first_byte = offset,
                                        .last_byte = last_byte,
                                        .on_body = on_body},
                                       true);
    if (response.status / 100 != 2) refuse(response);
    if (!destination.empty()) throw NetworkError("it ended early");
  } catch (const NetworkError& error) {
    fail("cannot read the header of {} of {}: {}", file, name_, error.what());
  }
}

void HubClient::continue_download(const std::string& file, const HubBlob& blob,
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
      send({.url = url_of(blob.commit, file), .first_byte = done_bytes, .on_body = on_body}, true);
  if (response.status / 100 != 2) refuse(response);
  if (blob.size_bytes && done_bytes != *blob.size_bytes) throw NetworkError("it ended early");
}

}  // namespace ingot
