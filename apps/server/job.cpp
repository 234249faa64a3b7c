#include "server/job.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <charconv>
#include <random>
#include <set>

#include "core/error.h"
#include "server/prompts.h"
#include "text/grammar/gbnf.h"
#include "text/grammar/schema.h"

namespace ingot::server {
namespace {

constexpr size_t max_stop_strings = 16;
constexpr size_t max_stop_bytes = 1024;

std::map<int32_t, float> read_biases(const Service& service, Body& body) {
  std::map<int32_t, float> biases;
  const JsonValue given = body["logit_bias"];
  if (given.is_list() && given.size() == 0) return biases;
  for (const auto& [key, bias] : given.members()) {
    int32_t id = -1;
    const char* end = std::from_chars(key.data(), key.data() + key.size(), id).ptr;
    if (end != key.data() + key.size() || id < 0 || id >= service.config.vocabulary_size)
      bias.reject("but that key is no token's id");
    if (std::abs(bias.number()) > 100) bias.reject("but should be from -100 to 100");
    biases[id] = static_cast<float>(bias.number());
  }
  body.whole(given);
  return biases;
}

SamplingOptions read_sampling(const Service& service, Body& body) {
  SamplingOptions sampling = recommended_sampling(service.config);
  const auto read = [&](const char* key, float& target) {
    constexpr double largest = 1e30;
    target = static_cast<float>(std::clamp(body[key].number_or(target), -largest, largest));
  };
  read("temperature", sampling.temperature);
  read("top_p", sampling.top_p);
  read("min_p", sampling.min_p);
  read("repetition_penalty", sampling.repetition_penalty);
  read("frequency_penalty", sampling.frequency_penalty);
  read("presence_penalty", sampling.presence_penalty);
  if (body["top_k"].present())
    sampling.top_k = std::max<int64_t>(body["top_k"].integer(-1, INT32_MAX), 0);
  sampling.seed =
      body["seed"].present() ? body["seed"].integer(INT64_MIN, INT64_MAX) : std::random_device()();
  sampling.logit_bias = read_biases(service, body);
  return sampling;
}

void add_grammar(const JsonValue& field, Grammar grammar, Job& job) {
  if (job.options.grammar) field.reject("which cannot go with another grammar or format");
  job.options.grammar = std::move(grammar);
}

/// vLLM's clients may send it as a string.
void add_schema(Body& body, const JsonValue& schema, bool is_strict, Job& job) {
  const Grammar grammar =
      Grammar::from_json_schema(schema.is_text() ? schema.text() : body.text_of(schema));
  if (is_strict && !grammar::suits_strict(grammar.unenforced()))
    schema.reject("which is strict, but " + grammar::describe(grammar.unenforced()));
  std::set<std::string> keywords;
  for (const UnenforcedKeyword& each : grammar.unenforced()) keywords.insert(each.keyword);
  if (!keywords.empty())
    job.headers["X-Unenforced-Keywords"] = fmt::to_string(fmt::join(keywords, ", "));
  add_grammar(schema, grammar, job);
}

void add_any_object(const JsonValue& field, Job& job) {
  add_grammar(field, Grammar::from_json_schema(R"({"type": "object"})"), job);
}

void add_grammars(Body& body, Job& job) {
  const JsonValue outputs = body["structured_outputs"];
  for (const JsonValue& text : {body["grammar"], body["guided_grammar"], outputs["grammar"]}) {
    if (!text.text_or("").empty()) add_grammar(text, Grammar::from_gbnf(text.text()), job);
  }
  for (const JsonValue& schema : {body["json_schema"], body["guided_json"], outputs["json"]}) {
    if (schema.present()) add_schema(body, schema, false, job);
  }
  for (const JsonValue& list : {body["guided_choice"], outputs["choice"]}) {
    std::vector<std::string> choices;
    for (const JsonValue& choice : list.items())
      choices.push_back(grammar::literal_gbnf(choice.text()));
    if (choices.empty()) continue;
    add_grammar(list, Grammar::from_gbnf(fmt::format("root ::= {}", fmt::join(choices, " | "))),
                job);
  }
  if (outputs["json_object"].boolean_or(false)) add_any_object(outputs["json_object"], job);
  const JsonValue format = body["response_format"];
  add_format(body, format, format["json_schema"].present() ? format["json_schema"] : format, job);
}

}  // namespace

void add_format(Body& body, const JsonValue& format, const JsonValue& described, Job& job) {
  const std::string type = format["type"].text_or("text");
  if (type == "text") return;
  if (type != "json_object" && type != "json_schema") format["type"].reject_as_unimplemented();
  const JsonValue schema = described["schema"];
  if (type == "json_object" && !schema.present()) return add_any_object(format["type"], job);
  add_schema(body, required(schema, schema.key().c_str()), described["strict"].boolean_or(false),
             job);
}

void add_stop_strings(const JsonValue& stop, Job& job) {
  for (const JsonValue& item : stop.is_text() ? std::vector{stop} : stop.items()) {
    if (item.text().size() > max_stop_bytes)
      item.reject(fmt::format("which is over {} bytes", max_stop_bytes));
    if (!item.text().empty()) job.options.stop.push_back(item.text());
  }
  if (job.options.stop.size() > max_stop_strings)
    stop.reject(fmt::format("which has over {} texts", max_stop_strings));
}

std::string read_adapter(const Service& service, Body& body) {
  if (service.adapters.empty()) return {};
  std::string name = body["model"].text_or(service.model_name);
  if (name == service.model_name) return {};
  if (std::ranges::count(service.adapters, name) == 0) throw unknown_model(service);
  return name;
}

ApiError unknown_model(const Service& service) {
  return {404, "model_not_found",
          service.adapters.empty() ? fmt::format("the only model here is {}", service.model_name)
                                   : fmt::format("the models here are {}, {}", service.model_name,
                                                 fmt::join(service.adapters, ", "))};
}

Job read_job(const Service& service, Body& body, int64_t default_max_tokens) {
  Job job{.options = {.max_tokens = default_max_tokens,
                      .sampling = read_sampling(service, body),
                      .ignore_end = body["ignore_eos"].boolean_or(false)},
          .streams = body["stream"].boolean_or(false)};
  for (const char* key : {"max_tokens", "max_completion_tokens", "max_output_tokens"}) {
    if (body[key].present()) job.options.max_tokens = body[key].integer(0, INT32_MAX);
  }
  job.options.adapter = read_adapter(service, body);
  add_stop_strings(body["stop"], job);
  add_grammars(body, job);
  return job;
}

ChatRequest read_chat_settings(const Service& service, Body& body) {
  if (!service.chat_format) fail("this model has no chat template. Use /v1/completions.");
  ChatRequest request = service.chat_defaults;
  request.options.variables = body.text_of(body["chat_template_kwargs"]);
  request.tool_choice.allows_several = body["parallel_tool_calls"].boolean_or(true);
  for (const JsonValue& effort : {body["reasoning_effort"], body["reasoning"]["effort"]})
    request.reasoning_effort = effort.text_or(request.reasoning_effort);
  for (const JsonValue& budget :
       {body["reasoning_budget"], body["thinking_token_budget"], body["thinking_budget_tokens"],
        body["reasoning"]["max_tokens"]}) {
    if (!budget.present()) continue;
    request.reasoning_budget = budget.integer(-1, INT32_MAX);
    if (request.reasoning_budget == -1) request.reasoning_budget.reset();
  }
  return request;
}

void add_chat(const Service& service, ChatRequest request, Job& job, bool must_fit) {
  const auto prepare = [&](int64_t max_tokens) {
    request.options.max_tokens = max_tokens;
    auto [prompt, options] = service.chat_format->prepare(request, job.options);
    job.options = std::move(options);
    return job.prompts.emplace_back(std::move(prompt)).size();
  };
  if (must_fit) return require_fitting(service, prepare);
  prepare(0);
}

}  // namespace ingot::server
