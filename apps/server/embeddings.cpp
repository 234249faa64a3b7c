// OpenAI's /v1/embeddings.

#include "server/prompts.h"
#include "server/protocols.h"

namespace ingot::server {
namespace {

constexpr size_t max_inputs = 2048;

std::string base64(std::span<const std::byte> bytes) {
  constexpr std::string_view digits =
      "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
  std::string text;
  for (size_t first = 0; first < bytes.size(); first += 3) {
    const size_t count = std::min<size_t>(bytes.size() - first, 3);
    uint32_t bits = 0;
    for (size_t i = 0; i < count; ++i)
      bits |= std::to_integer<uint32_t>(bytes[first + i]) << (16 - 8 * i);
    for (size_t i = 0; i < 4; ++i) text += i <= count ? digits[bits >> (18 - 6 * i) & 63] : '=';
  }
  return text;
}

}  // namespace

EmbeddingJob read_embeddings(const Service& service, Body& body) {
  if (!service.pooling_refusal.empty()) throw Error(service.pooling_refusal);
  if (!read_adapter(service, body).empty())
    throw Error("embeddings are for the base model alone, and not for an adapter");
  const JsonValue format = body["encoding_format"];
  EmbeddingJob job{.as_base64 = format.text_or("float") == "base64"};
  if (!job.as_base64 && format.text_or("float") != "float") format.reject_as_unimplemented();
  const auto width = static_cast<double>(service.config.width);
  if (body["dimensions"].number_or(width) != width) body["dimensions"].reject_as_unimplemented();
  for (const JsonValue& input : inputs_of(required(body["input"], "an input"), max_inputs))
    job.inputs.push_back(read_input(service, input));
  return job;
}

Response answer_embeddings(const Service& service, const EmbeddingJob& job, const Model& model,
                           Worker& worker, const std::function<bool()>& is_abandoned) {
  Json data = Json::array();
  size_t token_count = 0;
  for (const std::vector<int32_t>& ids : job.inputs) {
    std::vector<float> values;
    // One at a time, so that replies move on between them.
    compute(worker, is_abandoned, "embedding_failed",
            [&] { values = embed(model, ids, {.pooling = service.pooling, .normalize = true}); });
    data.push_back({{"object", "embedding"},
                    {"index", data.size()},
                    {"embedding", job.as_base64 ? Json(base64(std::as_bytes(std::span(values))))
                                                : Json(values)}});
    token_count += ids.size();
  }
  return json_response(
      {{"object", "list"},
       {"data", std::move(data)},
       {"model", service.model_name},
       {"usage", {{"prompt_tokens", token_count}, {"total_tokens", token_count}}}});
}

}  // namespace ingot::server
