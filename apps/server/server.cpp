#include "server/server.h"

#include <fmt/format.h>

#include "formats/ascii.h"
#include "ingot/adapter.h"
#include "server/chat_page.h"
#include "server/origins.h"
#include "server/protocols.h"
#include "server/speech.h"
#include "text/words.h"

namespace ingot::server {
namespace {

// Beyond those that hold a reply: for the other routes, and for clients that stay connected.
constexpr int64_t spare_connections = 4096;

constexpr size_t max_text_body_bytes = size_t{8} << 20;
constexpr size_t max_media_body_bytes = size_t{64} << 20;

// Reading a body takes several times its size, so those above this take turns.
constexpr size_t large_body_bytes = size_t{1} << 20;

bool is_loopback(std::string_view host) {
  const bool is_numeric = host.find_first_not_of("0123456789.") == std::string_view::npos;
  return host == "localhost" || host == "::1" || host == "[::1]" ||
         (is_numeric && host.starts_with("127."));
}

/// In a time that does not tell where they differ.
bool are_equal_secrets(std::string_view given, std::string_view expected) {
  size_t difference = given.size() ^ expected.size();
  for (size_t i = 0; i < given.size(); ++i) {
    difference |= static_cast<unsigned char>(given[i] ^ expected[i % expected.size()]);
  }
  return difference == 0;
}

/// The scheme's name may be in any case. Anthropic's clients have a header of their own.
bool has_key(const Request& request, const std::string& key) {
  const std::string expected = as_header_is_read(key);
  const std::string authorization = request.header("Authorization");
  const size_t space = authorization.find(' ');
  return are_equal_secrets(request.header("X-Api-Key"), expected) ||
         (space != std::string::npos && lower_case(authorization.substr(0, space)) == "bearer" &&
          are_equal_secrets(trim(std::string_view(authorization).substr(space)), expected));
}

/// In the form that the clients of `path` expect.
Response error_response(const ApiError& error, std::string_view path) {
  const bool is_anthropics = path.starts_with("/v1/messages");
  Response response{error.status,
                    text_of(is_anthropics ? anthropic_error(error) : openai_error(error))};
  // The clients repeat any request that gets a 500, and here each would fail again.
  if (error.status == 500) response.headers["X-Should-Retry"] = "false";
  if (error.status == 429 || error.status == 503) response.headers["Retry-After"] = "1";
  if (error.status == 401) response.headers["WWW-Authenticate"] = "Bearer";
  return response;
}

ApiError refusal(int status, size_t max_body_bytes = 0) {
  if (status == 404) return {status, "not_found", "there is no such route"};
  if (status == 413)
    return {status, "too_large", fmt::format("the body is over {} MiB", max_body_bytes >> 20)};
  return {status, "bad_http", "the request is not valid HTTP for this server"};
}

[[noreturn]] void refuse_route(const Service& service) {
  throw Error(service.transcriber ? "this model hears speech. Use /v1/audio/transcriptions."
                                  : "this model is an encoder. Use /v1/embeddings or /v1/rerank.");
}

void require_method(const Request& request, std::string_view method) {
  if (request.method == method || (method == "GET" && request.method == "HEAD")) return;
  throw ApiError(405, "wrong_method", fmt::format("{} takes {}", request.path, method));
}

}  // namespace

Server::Server(Language language, std::optional<Model> model, ServerOptions options)
    : options_(std::move(options)),
      model_(std::move(model)),
      // Only the worker may use the device once it has started.
      embedder_(model_ ? std::optional(Embedder(*model_, language.embedding)) : std::nullopt),
      worker_(model_, language.tokenizer, options_.engine, options_.max_waiting),
      service_(std::move(language), model_ ? model_->config() : ModelConfig(), options_.model_name,
               worker_.options().context,
               model_ ? adapter_names(*model_) : std::vector<std::string>()),
      http_({.host = options_.host,
             .port = options_.port,
             .max_connections = static_cast<size_t>(options_.engine.sequences +
                                                    options_.max_waiting + spare_connections),
             .max_body_bytes = max_body_bytes(),
             .respond = [this](const Request& request) { return respond(request); },
             .refuse =
                 [this](int status, const Request& request) {
                   const ApiError stopping(503, "stopping", "the server is stopping");
                   return respond(request,
                                  is_stopping_ ? stopping : refusal(status, max_body_bytes()));
                 }}) {
  if (embedder_) embeddings_.emplace(*embedder_, worker_);
}

size_t Server::max_body_bytes() const {
  return service_.senses || service_.transcriber ? max_media_body_bytes : max_text_body_bytes;
}

std::string Server::url() const {
  const bool is_ipv6 = options_.host.find(':') != std::string::npos;
  return fmt::format("http://{}:{}", is_ipv6 ? "[" + options_.host + "]" : options_.host,
                     http_.port());
}

void Server::run_until(const std::function<bool()>& should_stop) {
  const std::jthread listener([this] { http_.listen(); });
  while (!should_stop() && !worker_.breakdown()) {
    std::this_thread::sleep_for(std::chrono::milliseconds(50));
  }
  is_stopping_ = true;
  worker_.stop();
  http_.stop();
  if (const auto cause = worker_.breakdown()) throw Error(*cause);
}

Response Server::respond(const Request& request, const std::optional<ApiError>& refused) {
  const auto visit = std::make_shared<Visit>(request, metrics_);
  const bool is_invited = is_from(options_.allowed_origins, request);
  Response response;
  const auto fail_with = [&](const ApiError& error) {
    visit->error_code = error.code;
    response = error_response(error, request.path);
  };
  try {
    if (refused) throw ApiError(*refused);
    // A browser asks without the key.
    const bool is_preflight = is_invited && request.method == "OPTIONS";
    if (!is_preflight) check_access(request, is_invited);
    response = is_preflight ? preflight(request) : route(request, *visit);
  } catch (const ApiError& error) {
    fail_with(error);
  } catch (const OutOfMemory& error) {
    fail_with({500, "out_of_memory", error.what()});
  } catch (const Error& error) {
    fail_with({400, "invalid_request", error.what()});
  } catch (const std::exception& error) {
    fail_with({500, "internal", error.what()});
  }
  if (is_invited) share_with_page(request, response);
  visit->status = response.status;
  if (response.stream)
    response.stream = [visit, stream = std::move(response.stream)](const Send& send) {
      stream(send);
    };
  return response;
}

void Server::check_access(const Request& request, bool is_invited) const {
  // Any page that the user has open could otherwise reach a server on their own machine.
  const std::string host = request.header("Host");
  const std::string origin = request.header("Origin");
  const std::string name = host.ends_with(']') ? host : host.substr(0, host.rfind(':'));
  const bool is_foreign = (!origin.empty() && !is_invited && !origin.ends_with("://" + host)) ||
                          (is_loopback(options_.host) && !host.empty() && !is_loopback(name));
  if (options_.api_key.empty()) {
    if (!is_foreign) return;
    throw ApiError(403, "foreign_origin",
                   "without --api-key, the server answers neither other sites' pages (see "
                   "--allow-origin) nor, on "
                   "loopback, other host names");
  }
  const bool is_open = request.method != "POST" && !request.path.starts_with("/v1/");
  if (!is_open && !has_key(request, options_.api_key)) {
    throw ApiError(401, "invalid_api_key", "the API key is missing or wrong");
  }
}

Response Server::route(const Request& request, Visit& visit) {
  const std::string_view path = request.path;
  if (std::optional<Response> file = chat_page_file(path)) {
    require_method(request, "GET");
    return std::move(*file);
  }
  if (path == "/metrics") {
    require_method(request, "GET");
    return metrics_.report(worker_.status(), worker_.options());
  }
  constexpr std::string_view model_prefix = "/v1/models/";
  if (path == "/health" || path == "/v1/models" || path.starts_with(model_prefix)) {
    require_method(request, "GET");
    if (path == "/health") return health();
    return models(path.substr(std::min(path.size(), model_prefix.size())));
  }
  return route_post(request, visit);
}

Response Server::route_post(const Request& request, Visit& visit) {
  static const std::map<std::string_view, decltype(&read_chat)> protocols = {
      {"/v1/completions", read_completion},
      {"/v1/chat/completions", read_chat},
      {"/v1/responses", read_response},
      {"/v1/messages", read_message}};
  static const std::map<std::string_view, decltype(&tokenize)> lookups = {
      {"/v1/messages/count_tokens", count_tokens},
      {"/tokenize", tokenize},
      {"/detokenize", detokenize}};
  const auto read_with = [&](const auto& reader) {
    require_method(request, "POST");
    std::unique_lock lock(large_bodies_, std::defer_lock);
    if (request.body.size() > large_body_bytes) lock.lock();
    Body body(request.body);
    auto result = reader(service_, body);
    body.check_rest(service_.other_fields);
    return result;
  };
  if (const auto found = protocols.find(request.path); found != protocols.end()) {
    if (!worker_.generates()) refuse_route(service_);
    const std::shared_ptr<Answer> answer = read_with(found->second);
    visit.answer = answer;
    return answer->respond(worker_, *model_, request.is_abandoned);
  }
  if (const auto found = lookups.find(request.path); found != lookups.end())
    return json_response(read_with(found->second));
  if (request.path == "/v1/audio/transcriptions" || request.path == "/v1/audio/translations") {
    require_method(request, "POST");
    return answer_speech(service_, request, worker_);
  }
  const bool ranks =
      request.path == "/v1/rerank" || request.path == "/v2/rerank" || request.path == "/rerank";
  if (!ranks && request.path != "/v1/embeddings") throw refusal(404);
  if (!embeddings_) refuse_route(service_);
  const EmbeddingJob job = read_with(ranks ? read_rerank : read_embeddings);
  visit.input_tokens = job.token_count();
  std::vector<float> rows = embeddings_->embed(job.passages, request.is_abandoned);
  return json_response(job.answer(rows));
}

Response Server::health() const {
  const EngineStatus status = worker_.status();
  return json_response({{"status", "ok"},
                        {"running", status.running},
                        {"waiting", status.waiting},
                        {"cache_tokens", worker_.options().cache_tokens},
                        {"free_cache_tokens", status.free_cache_tokens}});
}

Response Server::models(std::string_view name) const {
  Json all = Json::array({{{"id", service_.model_name},
                           {"object", "model"},
                           {"created", service_.start_time},
                           {"owned_by", "ingot"},
                           {"max_model_len", service_.context}}});
  for (const std::string& adapter : service_.adapters) {
    all.push_back(Json(all.front()));
    all.back().update({{"id", adapter}, {"parent", service_.model_name}});
  }
  if (name.empty()) return json_response({{"object", "list"}, {"data", all}});
  for (const Json& model : all) {
    if (model["id"].get<std::string>() == name) return json_response(model);
  }
  throw unknown_model(service_);
}

}  // namespace ingot::server
