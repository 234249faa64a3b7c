#include "server/http.h"

#include <fmt/format.h>

// The defaults are 5 connections, and 8 KiB for the content type that curl sends unasked.
#define CPPHTTPLIB_LISTEN_BACKLOG 1024
#define CPPHTTPLIB_FORM_URL_ENCODED_PAYLOAD_MAX_LENGTH SIZE_MAX
#include <httplib.h>

#include "ingot/error.h"

namespace ingot::server {
namespace {

constexpr size_t idle_threads = 4;

void fill(httplib::Response& response, Response answer) {
  response.status = answer.status;
  if (!answer.stream) return response.set_content(std::move(answer.body), answer.content_type);
  response.set_header("Cache-Control", "no-cache");
  response.set_chunked_content_provider(
      answer.content_type, [stream = std::move(answer.stream)](size_t, httplib::DataSink& sink) {
        stream([&](std::string_view text) {
          return text.empty() ? sink.is_writable() : sink.write(text.data(), text.size());
        });
        sink.done();
        return true;
      });
}

}  // namespace

HttpServer::HttpServer(const HttpOptions& options)
    : server_(std::make_unique<httplib::Server>()), port_(options.port) {
  const auto handle = [respond = options.respond](const httplib::Request& request,
                                                  httplib::Response& response) {
    fill(response, respond({request.method, request.path, request.body,
                            [&](const char* name) { return request.get_header_value(name); },
                            request.is_connection_closed}));
  };
  // The library's patterns are std::regex, which recurses for each character.
  for (const char* pattern : {"/", "/:a", "/:a/:b", "/:a/:b/:c", "/:a/:b/:c/:d"}) {
    server_->Get(pattern, handle).Post(pattern, handle);
  }
  server_->set_error_handler([refuse = options.refuse](const auto&, httplib::Response& response) {
    if (response.body.empty()) fill(response, refuse(response.status));
  });
  server_->new_task_queue = [most = options.max_connections] {
    return new httplib::ThreadPool(std::min(idle_threads, most), most, most);
  };
  server_->set_payload_max_length(options.max_body_bytes);
  server_->set_default_headers(
      {{"X-Content-Type-Options", "nosniff"}, {"X-Frame-Options", "DENY"}});
  server_->set_tcp_nodelay(true);
  // The library would let a second server share the port.
  server_->set_socket_options([](auto socket) {
    const int yes = 1;
    setsockopt(socket, SOL_SOCKET, SO_REUSEADDR, &yes, sizeof yes);
  });

  if (port_ == 0) {
    port_ = server_->bind_to_any_port(options.host);
  } else if (!server_->bind_to_port(options.host, port_)) {
    port_ = -1;
  }
  if (port_ < 0) {
    throw Error(
        fmt::format("cannot listen on {}, port {}: it is taken, or is not this machine's. "
                    "Use another --port or --host.",
                    options.host, options.port));
  }
}

HttpServer::~HttpServer() = default;

void HttpServer::listen() { server_->listen_after_bind(); }

void HttpServer::stop() {
  server_->wait_until_ready();
  server_->stop();
}

}  // namespace ingot::server
