#include "server/choices.h"

#include "server/protocols.h"

namespace ingot::server {
namespace {

constexpr int64_t max_replies_per_prompt = 16;

std::string event_of(const Json& json) { return "data: " + text_of(json) + "\n\n"; }

Job with_count(Job job, const Body& body) {
  if (body["n"].present()) job.replies_per_prompt = body["n"].integer(1, max_replies_per_prompt);
  if (body["best_of"].number_or(1) > body["n"].number_or(1))
    body["best_of"].reject_as_unimplemented();
  return job;
}

}  // namespace

Json openai_error(const ApiError& error) {
  const char* type = error.status >= 500   ? "server_error"
                     : error.status == 429 ? "rate_limit_error"
                                           : "invalid_request_error";
  return {{"error",
           {{"message", error.what()}, {"type", type}, {"param", nullptr}, {"code", error.code}}}};
}

ChoicesAnswer::ChoicesAnswer(const Service& service, Job job, Body& body, Names names)
    : Answer(service, with_count(std::move(job), body)),
      names_(names),
      streams_usage_(body["stream_options"]["include_usage"].boolean_or(false)),
      scored_counts_(choices().size()) {}

std::string ChoicesAnswer::spelling(const ScoredToken& token) const {
  return std::string(service().tokenizer.token_bytes(token.id));
}

Json ChoicesAnswer::piece(size_t index, const Json& members) {
  const Choice& choice = choices()[index];
  Json json = {{"index", index}};
  json.update(members);
  const auto scores = std::span(choice.scores).subspan(scored_counts_[index].value_or(0));
  json["logprobs"] = job().options.log_probabilities
                         ? scores_of(index, scores, choice.result.has_value())
                         : Json();
  scored_counts_[index] = choice.scores.size();
  json["finish_reason"] = nullptr;
  if (choice.result)
    json["finish_reason"] = choice.is_cut()           ? "length"
                            : choice.call_count() > 0 ? "tool_calls"
                                                      : "stop";
  return json;
}

Json ChoicesAnswer::envelope(const Json& pieces, bool has_usage) const {
  Json json = {{"id", names_.id_prefix + id()},
               {"object", job().streams ? names_.chunk : names_.whole},
               {"created", time()},
               {"model", model_name()},
               {"choices", pieces}};
  if (!has_usage) return json;
  const Usage used = usage();
  json["usage"] = {{"prompt_tokens", used.prompt_tokens},
                   {"completion_tokens", used.written_tokens},
                   {"total_tokens", used.prompt_tokens + used.written_tokens},
                   {"prompt_tokens_details", {{"cached_tokens", used.cached_tokens}}},
                   {"completion_tokens_details", {{"reasoning_tokens", used.reasoning_tokens}}}};
  return json;
}

Json ChoicesAnswer::whole() {
  Json pieces = Json::array();
  for (size_t i = 0; i < choices().size(); ++i) pieces.push_back(piece(i, whole_choice(i)));
  return envelope(pieces, true);
}

std::string ChoicesAnswer::chunk(size_t index, const Json& members) {
  return event_of(envelope(Json::array({piece(index, members)}), false));
}

std::string ChoicesAnswer::on_end() {
  return (streams_usage_ ? event_of(envelope(Json::array(), true)) : "") + "data: [DONE]\n\n";
}

std::string ChoicesAnswer::on_error(const ApiError& error) { return event_of(openai_error(error)); }

}  // namespace ingot::server
