#include "formats/http.h"

#include <curl/curl.h>
#include <fmt/format.h>

#include <array>
#include <cstdlib>
#include <exception>

#include "core/error.h"
#include "core/shared_library.h"
#include "formats/ascii.h"

namespace ingot {
namespace {

// How long a dead server holds up the fall back to the cache, against patience with a slow one.
constexpr long connect_timeout_seconds = 10;
constexpr long stall_timeout_seconds = 60;

struct Transfer {
  const HttpRequest& request;
  HttpResponse response;
  std::exception_ptr error;  // Exceptions may not pass through libcurl's frames.
};

std::string_view trim(std::string_view text) {
  constexpr std::string_view blanks = " \t\r\n";
  const size_t begin = text.find_first_not_of(blanks);
  if (begin == std::string_view::npos) return {};
  return text.substr(begin, text.find_last_not_of(blanks) + 1 - begin);
}

size_t receive_header(char* data, size_t /*unit*/, size_t size, void* context) {
  HttpResponse& response = static_cast<Transfer*>(context)->response;
  const std::string line(data, size);
  if (line.starts_with("HTTP/")) {
    // A proxy's own answer may come first, so each status line starts afresh.
    response = {.status = std::strtol(line.c_str() + line.find(' ') + 1, nullptr, 10)};
  } else if (const size_t colon = line.find(':'); colon != std::string::npos) {
    const std::string name = lower_case(line.substr(0, colon));
    response.headers[name] = trim(std::string_view(line).substr(colon + 1));
  }
  return size;
}

size_t receive_body(char* data, size_t /*unit*/, size_t size, void* context) {
  auto& transfer = *static_cast<Transfer*>(context);
  if (transfer.response.status / 100 != 2) return size;
  try {
    transfer.request.on_body(transfer.response.status, bytes_of({data, size}));
    return size;
  } catch (...) {
    transfer.error = std::current_exception();
    return 0;
  }
}

}  // namespace

struct HttpClient::Curl {
  SharedLibrary library{{"libcurl.so.4", "libcurl.4.dylib"}};
  INGOT_IMPORT(library, curl_easy_init);
  INGOT_IMPORT(library, curl_easy_cleanup);
  INGOT_IMPORT(library, curl_easy_reset);
  INGOT_IMPORT(library, curl_easy_setopt);
  INGOT_IMPORT(library, curl_easy_getinfo);
  INGOT_IMPORT(library, curl_easy_perform);
  INGOT_IMPORT(library, curl_easy_strerror);
  // One handle serves every request, so that connections are reused.
  std::unique_ptr<CURL, void (*)(CURL*)> handle{curl_easy_init(), curl_easy_cleanup};
  std::array<char, CURL_ERROR_SIZE> message{};

  template <typename Value>
  void set(CURLoption option, Value value) const {
    (curl_easy_setopt)(handle.get(), option, value);
  }

  void reset() {
    curl_easy_reset(handle.get());
    message[0] = '\0';
    set(CURLOPT_ERRORBUFFER, message.data());
    set(CURLOPT_PROTOCOLS_STR, "http,https");
    set(CURLOPT_USERAGENT, "ingot");
    set(CURLOPT_NOSIGNAL, 1L);
    set(CURLOPT_CONNECTTIMEOUT, connect_timeout_seconds);
    set(CURLOPT_LOW_SPEED_LIMIT, 1L);
    set(CURLOPT_LOW_SPEED_TIME, stall_timeout_seconds);
    set(CURLOPT_HEADERFUNCTION, receive_header);
    set(CURLOPT_WRITEFUNCTION, receive_body);
    // libcurl ignores both variables, and users behind a proxy depend on them. The last one wins.
    for (const char* variable : {"SSL_CERT_FILE", "CURL_CA_BUNDLE"}) {
      const char* bundle = std::getenv(variable);
      if (bundle != nullptr && *bundle != '\0') set(CURLOPT_CAINFO, bundle);
    }
  }
};

std::string HttpResponse::header(const std::string& name) const {
  const auto found = headers.find(name);
  return found == headers.end() ? "" : found->second;
}

HttpClient::HttpClient() {
  try {
    curl_ = std::make_unique<Curl>();
  } catch (const Error& error) {
    throw NetworkError(fmt::format("downloads need libcurl: {}", error.what()));
  }
  if (!curl_->handle) throw NetworkError("libcurl did not start");
}

HttpClient::~HttpClient() = default;

HttpResponse HttpClient::send(const HttpRequest& request) const {
  Transfer transfer{.request = request};
  curl_->reset();
  curl_->set(CURLOPT_URL, request.url.c_str());
  curl_->set(CURLOPT_NOBODY, request.on_body ? 0L : 1L);
  curl_->set(CURLOPT_HEADERDATA, &transfer);
  curl_->set(CURLOPT_WRITEDATA, &transfer);
  if (request.first_byte > 0) {
    curl_->set(CURLOPT_RANGE, fmt::format("{}-", request.first_byte).c_str());
  }
  if (!request.bearer_token.empty()) {
    for (const unsigned char letter : request.bearer_token) {
      if (std::isgraph(letter) == 0) fail("the hub token holds a character that no token has");
    }
    curl_->set(CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
    curl_->set(CURLOPT_XOAUTH2_BEARER, request.bearer_token.c_str());
  }

  const CURLcode code = curl_->curl_easy_perform(curl_->handle.get());
  if (transfer.error) std::rethrow_exception(transfer.error);
  if (code != CURLE_OK) {
    throw NetworkError(curl_->message[0] != '\0' ? curl_->message.data()
                                                 : curl_->curl_easy_strerror(code));
  }
  char* redirect = nullptr;
  (curl_->curl_easy_getinfo)(curl_->handle.get(), CURLINFO_REDIRECT_URL, &redirect);
  if (redirect != nullptr) transfer.response.redirect = redirect;
  return transfer.response;
}

std::string escape_for_url(std::string_view text) {
  std::string escaped;
  for (const char letter : text) {
    const bool plain =
        std::isalnum(letter & 0xFF) != 0 || letter == '-' || letter == '.' || letter == '_';
    escaped += plain ? std::string(1, letter) : fmt::format("%{:02X}", letter & 0xFF);
  }
  return escaped;
}

}  // namespace ingot
