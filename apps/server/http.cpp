#include "server/http.h"

#include <fmt/format.h>

// The default is 5 connections.
#define CPPHTTPLIB_LISTEN_BACKLOG 4096
#include <httplib.h>

#include <set>

#include "ingot/error.h"
#include "os/console.h"
#include "os/socket.h"

namespace ingot::server {
namespace {

constexpr std::chrono::seconds time_to_finish(1);

/// A connection keeps its thread for as long as it is open, so one that waited for a thread would
/// wait for another connection to close.
class ThreadForEach final : public httplib::TaskQueue {
 public:
  explicit ThreadForEach(size_t most) : most_(most) {}

  bool enqueue(std::function<void()> serve) override {
    threads_.remove_if([](const Thread& it) { return it.is_done.load(); });
    if (threads_.size() >= most_) return false;
    Thread& added = threads_.emplace_back();
    try {
      added.thread = std::jthread([&added, serve = std::move(serve)] {
        serve();
        added.is_done = true;
      });
    } catch (const std::system_error&) {
      threads_.pop_back();
      return false;
    }
    return true;
  }

  void shutdown() override { threads_.clear(); }

 private:
  struct Thread {
    std::atomic<bool> is_done = false;
    std::jthread thread;
  };

  size_t most_;
  std::list<Thread> threads_;
};

/// curl says unasked that a body is a form, and httplib would take it apart as one.
void take_as_json(httplib::Request& request) {
  if (!request.path.starts_with("/v1/audio/") || !request.is_multipart_form_data())
    request.headers.erase("Content-Type");
}

Request view_of(const httplib::Request& request) {
  Request view{request.method, request.path, request.body,
               [&](const char* name) { return request.get_header_value(name); },
               request.is_connection_closed};
  for (const auto& [name, field] : request.form.fields) view.form.emplace(name, field.content);
  for (const auto& [name, file] : request.form.files) view.form.emplace(name, file.content);
  return view;
}

void fill(httplib::Response& response, Response answer) {
  response.status = answer.status;
  for (const auto& [name, value] : answer.headers) response.set_header(name, value);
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

/// Knows its open connections, which httplib alone would wait for when it stops.
class HttpServer::Listener final : public httplib::Server {
 public:
  void end_connections() {
    std::unique_lock lock(mutex_);
    is_ending_ = true;
    for (const socket_t socket : sockets_) os::end_reading(socket);
    closed_.wait_for(lock, time_to_finish, [&] { return sockets_.empty(); });
    for (const socket_t socket : sockets_) os::end_traffic(socket);
  }

 private:
  bool process_and_close_socket(socket_t socket) override {
    const auto serve = [&](httplib::Stream& stream, bool is_last, bool& is_closed) {
      return process_request(stream, "", 0, "", 0, is_last, is_closed, take_as_json);
    };
    std::unique_lock lock(mutex_);
    if (!is_ending_) {
      sockets_.insert(socket);
      lock.unlock();
      httplib::detail::process_server_socket(svr_sock_, socket, keep_alive_max_count_,
                                             keep_alive_timeout_sec_, read_timeout_sec_, 0,
                                             write_timeout_sec_, 0, serve);
      lock.lock();
      sockets_.erase(socket);
      closed_.notify_all();
    }
    os::end_traffic(socket);
    return os::close_socket(socket);
  }

  std::mutex mutex_;
  std::condition_variable closed_;
  std::set<socket_t> sockets_;
  bool is_ending_ = false;
};

std::string as_header_is_read(const std::string& value) {
  return httplib::decode_path_component(value);
}

HttpServer::HttpServer(const HttpOptions& options)
    : server_(std::make_unique<Listener>()), port_(options.port) {
  os::allow_all_descriptors();
  const auto handle = [respond = options.respond](const httplib::Request& request,
                                                  httplib::Response& response) {
    fill(response, respond(view_of(request)));
  };
  // The library's patterns are std::regex, which recurses for each character.
  for (const char* pattern : {"/", "/:a", "/:a/:b", "/:a/:b/:c", "/:a/:b/:c/:d"}) {
    server_->Get(pattern, handle).Post(pattern, handle).Options(pattern, handle);
  }
  server_->set_error_handler(
      [refuse = options.refuse](const httplib::Request& request, httplib::Response& response) {
        if (response.body.empty()) fill(response, refuse(response.status, view_of(request)));
      });
  server_->new_task_queue = [most = options.max_connections] { return new ThreadForEach(most); };
  server_->set_payload_max_length(options.max_body_bytes);
  server_->set_default_headers(
      {{"X-Content-Type-Options", "nosniff"}, {"X-Frame-Options", "DENY"}});
  server_->set_tcp_nodelay(true);
  // The library would let a second server share the port.
  server_->set_socket_options(os::keep_port);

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
  server_->end_connections();
}

}  // namespace ingot::server
