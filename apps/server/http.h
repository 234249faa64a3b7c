#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <string>
#include <string_view>

// Keeps cpp-httplib, which is slow to compile, to one source.

namespace httplib {
class Server;
}

namespace ingot::server {

struct Request {
  std::string_view method;
  std::string_view path;
  std::string_view body;
  std::function<std::string(const char* name)> header;
  std::function<bool()> is_abandoned;
};

/// Returns false once the client has gone. Sending nothing only asks that.
using Send = std::function<bool(std::string_view)>;

struct Response {
  int status = 200;
  std::string body;
  std::string content_type = "application/json";
  std::function<void(const Send&)> stream = {};  ///< If set, writes the body instead.
};

struct HttpOptions {
  std::string host;
  int port = 0;
  size_t max_connections = 0;
  size_t max_body_bytes = 0;
  std::function<Response(const Request&)> respond;
  std::function<Response(int status)> refuse;  ///< For a request that does not get that far.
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
  void stop();

 private:
  std::unique_ptr<httplib::Server> server_;
  int port_;
};

}  // namespace ingot::server
