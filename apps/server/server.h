#pragma once

#include "server/embeddings.h"
#include "server/http.h"
#include "server/service.h"
#include "server/visit.h"
#include "server/worker.h"

namespace ingot::server {

struct ServerOptions {
  std::string host = "127.0.0.1";
  int port = 8080;
  std::string api_key;  ///< Empty for none.
  std::string model_name;
  EngineOptions engine{.sequences = 32};
  int64_t max_waiting = 256;
  std::vector<std::string> allowed_origins;  ///< As `origin_of` gives them.
};

/// OpenAI's and Anthropic's routes over one model.
class Server {
 public:
  /// A transcriber needs no other model.
  Server(Language language, std::optional<Model> model, ServerOptions options);

  std::string url() const;

  /// Throws if the engine breaks down.
  void run_until(const std::function<bool()>& should_stop);

 private:
  /// `refused` is for a request that HTTP itself has turned away.
  Response respond(const Request& request, const std::optional<ApiError>& refused = {});
  void check_access(const Request& request, bool is_invited) const;
  Response route(const Request& request, Visit& visit);
  Response route_post(const Request& request, Visit& visit);
  size_t max_body_bytes() const;
  Response health() const;
  Response models(std::string_view name) const;

  ServerOptions options_;
  std::optional<Model> model_;
  std::optional<Embedder> embedder_;
  Worker worker_;
  Service service_;
  std::optional<EmbeddingQueue> embeddings_;
  std::atomic<bool> is_stopping_ = false;
  std::mutex large_bodies_;
  Metrics metrics_;
  HttpServer http_;
};

}  // namespace ingot::server
