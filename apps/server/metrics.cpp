#include "server/metrics.h"

#include <fmt/format.h>

namespace ingot::server {
namespace {

std::string heading(std::string_view name, std::string_view type, std::string_view help) {
  return fmt::format("# HELP ingot_{0} {2}\n# TYPE ingot_{0} {1}\n", name, type, help);
}

/// A counter's name ends in "_total".
std::string single(std::string_view name, int64_t value, std::string_view help) {
  return heading(name, name.ends_with("_total") ? "counter" : "gauge", help) +
         fmt::format("ingot_{} {}\n", name, value);
}

}  // namespace

void Metrics::Histogram::add(double seconds) {
  for (size_t i = 0; i < bounds.size(); ++i) within[i] += seconds <= bounds[i] ? 1 : 0;
  ++count;
  sum += seconds;
}

std::string Metrics::Histogram::text(std::string_view name, std::string_view help) const {
  std::string text = heading(name, "histogram", help);
  for (size_t i = 0; i < bounds.size(); ++i)
    text += fmt::format("ingot_{}_bucket{{le=\"{}\"}} {}\n", name, bounds[i], within[i]);
  return text + fmt::format(
                    "ingot_{0}_bucket{{le=\"+Inf\"}} {1}\ningot_{0}_sum {2}\ningot_{0}_count {1}\n",
                    name, count, sum);
}

void Metrics::add(const Outcome& outcome) {
  const std::scoped_lock lock(mutex_);
  ++requests_[{outcome.route, outcome.status}];
  usage_.prompt_tokens += outcome.usage.prompt_tokens;
  usage_.cached_tokens += outcome.usage.cached_tokens;
  usage_.written_tokens += outcome.usage.written_tokens;
  if (!outcome.first_token_seconds) return;
  first_token_.add(*outcome.first_token_seconds);
  reply_.add(outcome.seconds);
}

Response Metrics::report(const EngineStatus& status, const EngineOptions& options) const {
  const std::scoped_lock lock(mutex_);
  std::string text = heading("requests_total", "counter", "Requests that have ended.");
  for (const auto& [kind, count] : requests_) {
    text += fmt::format("ingot_requests_total{{route=\"{}\",status=\"{}\"}} {}\n", kind.first,
                        kind.second, count);
  }
  text += single("prompt_tokens_total", usage_.prompt_tokens, "Tokens of prompts and inputs.");
  text += single("cached_tokens_total", usage_.cached_tokens, "Of those, found in the cache.");
  text += single("written_tokens_total", usage_.written_tokens, "Tokens of finished replies.");
  text += first_token_.text("first_token_seconds", "From a request to its first output.");
  text += reply_.text("reply_seconds", "From a request that got output to its end.");
  text += single("running_replies", status.running, "Replies that are being written.");
  text += single("waiting_replies", status.waiting, "Replies that wait for their turn.");
  text += single("cache_tokens", options.cache_tokens, "Room in the KV cache.");
  text += single("free_cache_tokens", status.free_cache_tokens, "Of that, held by no reply.");
  text += single("steps_total", status.steps, "Passes through the model.");
  text += single("guesses_total", status.guesses, "Tokens that were guessed ahead.");
  text += single("right_guesses_total", status.right_guesses, "Of those, the ones that held.");
  return {.body = std::move(text), .content_type = "text/plain; version=0.0.4; charset=utf-8"};
}

}  // namespace ingot::server
