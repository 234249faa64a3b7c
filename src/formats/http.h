#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "formats/file.h"
#include "ingot/error.h"

namespace ingot {

/// A server could not be reached, or stopped answering.
class NetworkError : public Error {
 public:
  using Error::Error;
};

struct HttpResponse {
  long status = 0;
  std::map<std::string, std::string> headers;  ///< By lower-case name.
  std::string redirect;                        ///< An absolute URL, or empty.
  int64_t retry_seconds = 0;                   ///< From Retry-After.

  /// Empty if there is no such header.
  std::string header(const std::string& name) const;
};

struct HttpRequest {
  std::string url;
  std::string bearer_token;
  size_t first_byte = 0;
  std::optional<size_t> last_byte;  ///< Absent for all that follow the first.
  /// Takes the body of a successful response, piece by piece. Without it, the request is a HEAD.
  std::function<void(long status, Bytes piece)> on_body;
};

/// HTTP and HTTPS through libcurl, which is loaded when a client is made. It follows no redirect,
/// so that the caller decides which server sees a token.
class HttpClient {
 public:
  HttpClient();
  ~HttpClient();

  HttpResponse send(const HttpRequest& request) const;
  /// Percent-encodes one component of a URL's path.
  std::string escape(std::string_view text) const;

 private:
  struct Curl;
  std::unique_ptr<Curl> curl_;
};

}  // namespace ingot
