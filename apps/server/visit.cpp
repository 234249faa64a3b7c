#include "server/visit.h"

#include <fmt/chrono.h>

#include "core/terminal.h"

namespace ingot::server {
namespace {

constexpr size_t max_shown_bytes = 100;

/// Only these show that the path is one of the server's own.
bool reached_a_route(int status, std::string_view error_code) {
  if (error_code == "bad_http" || error_code == "too_large" || error_code == "stopping")
    return false;
  return status == 200 || status == 400 || status == 429 || status == 500;
}

}  // namespace

Visit::Visit(const Request& request, Metrics& metrics)
    : metrics_(metrics),
      method_(request.method.substr(0, max_shown_bytes)),
      path_(request.path.substr(0, max_shown_bytes)) {}

Outcome Visit::outcome() const {
  Outcome outcome{.route = path_, .status = status, .seconds = stopwatch_.seconds()};
  if (path_.starts_with("/v1/models/")) outcome.route = "/v1/models";
  if (!reached_a_route(status, error_code)) outcome.route = "other";
  if (status == 200) outcome.usage.prompt_tokens = input_tokens;
  if (status != 200 || !answer) return outcome;
  outcome.usage = answer->usage();
  if (const std::optional<Stopwatch>& since = answer->since_first_output())
    outcome.first_token_seconds = outcome.seconds - since->seconds();
  return outcome;
}

Visit::~Visit() {
  const Outcome ended = outcome();
  metrics_.add(ended);
  // Monitors ask for these every few seconds.
  if (status == 200 && (path_ == "/health" || path_ == "/metrics")) return;

  const auto now = std::chrono::floor<std::chrono::seconds>(std::chrono::system_clock::now());
  std::string line = fmt::format("{:%FT%TZ} {:?} {} seconds={:.3f}", now, method_ + " " + path_,
                                 status, ended.seconds);
  if (const Usage& usage = ended.usage; usage.prompt_tokens > 0) {
    line += fmt::format(" prompt={} cached={} written={}", usage.prompt_tokens, usage.cached_tokens,
                        usage.written_tokens);
  }
  if (ended.first_token_seconds)
    line += fmt::format(" first_token={:.3f}", *ended.first_token_seconds);
  const std::string error = error_code.empty() && answer ? answer->interruption() : error_code;
  if (!error.empty()) line += " error=" + error;
  print_note(line + "\n");
}

}  // namespace ingot::server
