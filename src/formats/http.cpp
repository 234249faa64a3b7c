#include "formats/http.h"

#include <curl/curl.h>
#include <fmt/format.h>

#include <array>
#include <cstdlib>
#include <exception>

#include "core/error.h"
#include "core/shared_library.h"
#include "formats/ascii.h"
#include "os/environment.h"

namespace ingot {
namespace {

// How long a dead server holds up the fall back to the cache, against patience with a slow one.
constexpr long connect_timeout_seconds = 10;
constexpr long stall_timeout_seconds = 60;

struct Transfer {
  std::function<void(Bytes)> on_body;
  std::exception_ptr error;  // Exceptions may not pass through libcurl's frames.
};

size_t receive_body(char* data, size_t /*unit*/, size_t size, void* context) {
  auto& transfer = *static_cast<Transfer*>(context);
  try {
    transfer.on_body(bytes_of({data, size}));
    return size;
  } catch (...) {
    transfer.error = std::current_exception();
    return 0;
  }
}

}  // namespace

struct HttpClient::Curl {
  SharedLibrary library{os::Library::curl};
  INGOT_IMPORT(library, curl_easy_init);
  INGOT_IMPORT(library, curl_easy_cleanup);
  INGOT_IMPORT(library, curl_easy_reset);
  INGOT_IMPORT(library, curl_easy_setopt);
  INGOT_IMPORT(library, curl_easy_getinfo);
  INGOT_IMPORT(library, curl_easy_perform);
  INGOT_IMPORT(library, curl_easy_strerror);
  INGOT_IMPORT(library, curl_easy_nextheader);
  INGOT_IMPORT(library, curl_easy_escape);
  INGOT_IMPORT(library, curl_free);
  // One handle serves every request, so that connections are reused.
  std::unique_ptr<CURL, void (*)(CURL*)> handle{curl_easy_init(), curl_easy_cleanup};
  std::array<char, CURL_ERROR_SIZE> message{};

  template <typename Value>
  void set(CURLoption option, Value value) const {
    (curl_easy_setopt)(handle.get(), option, value);
  }

  template <typename Value>
  Value get(CURLINFO what) const {
    Value value{};
    (curl_easy_getinfo)(handle.get(), what, &value);
    return value;
  }

  HttpResponse response() const {
    const char* redirect = get<char*>(CURLINFO_REDIRECT_URL);
    HttpResponse result{.status = get<long>(CURLINFO_RESPONSE_CODE),
                        .redirect = redirect != nullptr ? redirect : "",
                        .retry_seconds = get<curl_off_t>(CURLINFO_RETRY_AFTER)};
    for (curl_header* it = nullptr;
         (it = curl_easy_nextheader(handle.get(), CURLH_HEADER, -1, it)) != nullptr;) {
      result.headers[lower_case(it->name)] = it->value;
    }
    return result;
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
    set(CURLOPT_WRITEFUNCTION, receive_body);
    // libcurl ignores both variables, and users behind a proxy depend on them. The last one wins.
    for (const char* variable : {"SSL_CERT_FILE", "CURL_CA_BUNDLE"}) {
      const std::string bundle = os::variable(variable);
      if (!bundle.empty()) set(CURLOPT_CAINFO, bundle.c_str());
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
    throw NetworkError(fmt::format("downloads need libcurl 7.83 or later: {}", error.what()));
  }
  if (!curl_->handle) throw NetworkError("libcurl did not start");
}

HttpClient::~HttpClient() = default;

HttpResponse HttpClient::send(const HttpRequest& request) const {
  Transfer transfer{[&](Bytes piece) {
    const long status = curl_->get<long>(CURLINFO_RESPONSE_CODE);
    if (status / 100 == 2) request.on_body(status, piece);
  }};
  curl_->reset();
  curl_->set(CURLOPT_URL, request.url.c_str());
  curl_->set(CURLOPT_NOBODY, request.on_body ? 0L : 1L);
  curl_->set(CURLOPT_WRITEDATA, &transfer);
  // libcurl takes this one variable only in lower case, and huggingface_hub in either.
  if (const char* proxy = std::getenv("HTTP_PROXY"); proxy != nullptr &&
                                                     std::getenv("http_proxy") == nullptr &&
                                                     request.url.starts_with("http://")) {
    curl_->set(CURLOPT_PROXY, proxy);
  }
  if (request.first_byte > 0 || request.last_byte) {
    const std::string last = request.last_byte ? std::to_string(*request.last_byte) : "";
    curl_->set(CURLOPT_RANGE, fmt::format("{}-{}", request.first_byte, last).c_str());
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
  return curl_->response();
}

std::string HttpClient::escape(std::string_view text) const {
  const std::unique_ptr<char, void (*)(void*)> escaped(
      curl_->curl_easy_escape(curl_->handle.get(), std::string(text).c_str(), 0), curl_->curl_free);
  if (!escaped) throw std::bad_alloc();
  return escaped.get();
}

}  // namespace ingot
