#pragma once

#include <cstddef>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>

// Keeps cpp-httplib, which is slow to compile, to one source.

namespace ingot::server {

struct Request {
  std::string_view method;
  std::string_view path;
  std::string_view body;
  std::function<std::string(const char* name)> header;
  std::function<bool()> is_abandoned;
  /// The fields and files of an upload to /v1/audio/.
  std::multimap<std::string_view, std::string_view> form = {};
};

/// Returns false once the client has gone. Sending nothing only asks that.
using Send = std::function<bool(std::string_view)>;

struct Response {
  int status = 200;
  std::string body;
  std::string content_type = "application/json";
  std::function<void(const Send&)> stream = {};  ///< If set, writes the body instead.
  std::map<std::string, std::string> headers = {};
};

/// What `Request::header` gives for a header that was sent as `value`: httplib decodes percent
/// signs.
std::string as_header_is_read(const std::string& value);

struct HttpOptions {
  std::string host;
  int port = 0;
  size_t max_connections = 0;
  size_t max_body_bytes = 0;
  std::function<Response(const Request&)> respond;
  /// For a request that does not get that far.
  std::function<Response(int status, const Request&)> refuse;
};

class HttpServer {
 public:
  /// Takes the port, or throws.
  explicit HttpServer(const HttpOptions& options);
  ~HttpServer();
  HttpServer(const HttpServer&) = delete;
  HttpServer& operator=(const HttpServer&) = delete;

  int port() const { return port_; }

  /// Returns when another thread has called `stop` and every connection has ended.
  void listen();
  /// Requests that are still arriving are cut off, and responses have a moment to finish.
  void stop();

 private:
  class Listener;

  std::unique_ptr<Listener> server_;
  int port_;
};

}  // namespace ingot::server
