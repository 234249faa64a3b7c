#include "server/embeddings.h"

#include <fmt/format.h>

#include <numeric>

#include "formats/base64.h"
#include "server/prompts.h"

namespace ingot::server {
namespace {

constexpr size_t max_inputs = 2048;

void require_embedder(const Service& service, Body& body) {
  if (!service.embedding_refusal.empty()) throw Error(service.embedding_refusal);
  if (!read_adapter(service, body).empty())
    throw Error("embeddings are for the base model alone, and not for an adapter");
}

/// A model that does not say where to cut a text refuses one that is too long.
Passage read_passage(const Service& service, const JsonValue& input,
                     const std::function<Passage(const std::string&)>& encode) {
  if (input.is_list() || service.embedding.max_tokens == 0) return {read_input(service, input)};
  Passage passage = encode(input.text());
  if (passage.ids.empty()) input.reject("which has no tokens");
  return passage;
}

Json usage_of(const EmbeddingJob& job) {
  return {{"prompt_tokens", job.token_count()}, {"total_tokens", job.token_count()}};
}

/// The first row is the query's.
std::vector<float> cosines(std::span<float> rows, size_t width) {
  std::vector<float> all;
  for (size_t first = 0; first < rows.size(); first += width) {
    const std::span row = rows.subspan(first, width);
    normalize(row);
    if (first > 0) all.push_back(std::inner_product(row.begin(), row.end(), rows.begin(), 0.0F));
  }
  return all;
}

}  // namespace

int64_t EmbeddingJob::token_count() const {
  int64_t count = 0;
  for (const Passage& passage : passages) count += std::ssize(passage.ids);
  return count;
}

EmbeddingJob read_embeddings(const Service& service, Body& body) {
  require_embedder(service, body);
  const EmbeddingRules& rules = service.embedding;
  if (rules.scores)
    throw Error("this model scores pairs of texts, and has no vectors. Use /v1/rerank.");
  const JsonValue format = body["encoding_format"];
  const bool as_base64 = format.text_or("float") == "base64";
  if (!as_base64 && format.text_or("float") != "float") format.reject_as_unimplemented();
  const int64_t dimensions =
      body["dimensions"].present() ? body["dimensions"].integer(1, rules.width) : rules.width;
  const std::string prompt_name = body["prompt_name"].text_or("");
  if (!prompt_name.empty() && !rules.prompts.contains(prompt_name))
    body["prompt_name"].reject("but the model has no such prompt");

  EmbeddingJob job;
  for (const JsonValue& input : inputs_of(required(body["input"], "an input"), max_inputs)) {
    job.passages.push_back(read_passage(service, input, [&](const std::string& text) {
      return rules.encode(service.tokenizer, text, prompt_name);
    }));
  }
  job.answer = [=, &service, usage = usage_of(job)](std::span<float> rows) {
    Json data = Json::array();
    for (size_t first = 0; first < rows.size(); first += service.embedding.width) {
      const std::span row = rows.subspan(first, dimensions);
      normalize(row);
      data.push_back({{"object", "embedding"},
                      {"index", data.size()},
                      {"embedding", as_base64 ? Json(to_base64(std::as_bytes(row))) : Json(row)}});
    }
    return Json{{"object", "list"},
                {"data", std::move(data)},
                {"model", service.model_name},
                {"usage", usage}};
  };
  return job;
}

EmbeddingJob read_rerank(const Service& service, Body& body) {
  require_embedder(service, body);
  const EmbeddingRules& rules = service.embedding;
  if (rules.scores && rules.width != 1)
    throw Error(fmt::format("this model has {} labels, and ranking needs one score", rules.width));
  const JsonValue query = required(body["query"], "a query");
  // Each pair reads it again.
  if (query.text().size() >
      static_cast<size_t>(service.context) * service.tokenizer.longest_token_bytes())
    query.reject("which is too long");
  const JsonValue documents = required(body["documents"], "documents");
  if (documents.items().empty() || documents.size() > max_inputs)
    documents.reject(fmt::format("but should have from 1 to {} texts", max_inputs));
  const size_t count = body["top_n"].present() ? body["top_n"].integer(1, INT32_MAX) : max_inputs;
  const bool shows_texts = body["return_documents"].boolean_or(true);

  EmbeddingJob job;
  if (!rules.scores)
    job.passages.push_back(read_passage(service, query, [&](const std::string& text) {
      return rules.encode_query(service.tokenizer, text);
    }));
  std::vector<std::string> texts;
  for (const JsonValue& document : documents.items()) {
    const JsonValue given = document.is_object() ? document["text"] : document;
    texts.push_back(given.text());
    job.passages.push_back(read_passage(service, given, [&](const std::string& text) {
      return rules.scores ? rules.encode_pair(service.tokenizer, query.text(), text)
                          : rules.encode_document(service.tokenizer, text);
    }));
  }
  job.answer = [=, &service, usage = usage_of(job)](std::span<float> rows) {
    const std::vector<float> scores = service.embedding.scores
                                          ? std::vector(rows.begin(), rows.end())
                                          : cosines(rows, service.embedding.width);
    std::vector<size_t> order(scores.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, std::greater(), [&](size_t i) { return scores[i]; });
    Json results = Json::array();
    for (const size_t i : std::span(order).first(std::min(count, order.size()))) {
      results.push_back({{"index", i}, {"relevance_score", scores[i]}});
      if (shows_texts) results.back()["document"] = {{"text", texts[i]}};
    }
    return Json{{"model", service.model_name}, {"results", std::move(results)}, {"usage", usage}};
  };
  return job;
}

}  // namespace ingot::server
