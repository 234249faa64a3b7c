#include "server/answers.h"

#include <fmt/format.h>

#include <functional>
#include <random>

#include "ingot/embed.h"
#include "text/utf8.h"

namespace ingot::server {
namespace {

// How soon a client that has left is noticed while its reply makes no progress.
constexpr std::chrono::milliseconds patience(100);

/// A token may be part of a character, which becomes U+FFFD.
std::string text_of(const Json& json) {
  return json.dump(-1, ' ', false, Json::error_handler_t::replace);
}

std::string event_of(const Json& json) { return "data: " + text_of(json) + "\n\n"; }

Json json_of(const ApiError& error) {
  const char* type = error.status >= 500   ? "server_error"
                     : error.status == 429 ? "rate_limit_error"
                                           : "invalid_request_error";
  return {{"error",
           {{"message", error.what()}, {"type", type}, {"param", nullptr}, {"code", error.code}}}};
}

void require_wanted(const std::function<bool()>& is_abandoned) {
  if (is_abandoned()) throw ApiError(400, "abandoned", "the client has closed its connection");
}

/// Nine letters and digits, which is what the strictest templates want of a call's id.
std::string random_id() {
  std::random_device random;
  return fmt::format("{:09x}", (uint64_t{random()} << 32 | random()) >> 28);
}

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

/// Follows a job's replies. A whole response is a stream's single piece, taken at the end.
class Answer {
 public:
  Answer(const Service& service, Job job, Worker& worker)
      : service_(service),
        job_(std::move(job)),
        has_scores_(job_.orders.front().options.log_probabilities.has_value()),
        choices_(job_.orders.size()),
        channel_(worker.submit(std::move(job_.orders))) {}

  Response whole(const std::function<bool()>& is_abandoned) {
    while (!is_done()) {
      receive();
      // A server that stops shuts its sockets, which looks the same as a client that has left.
      if (!is_done()) require_wanted([&] { return is_abandoned() && !channel_->is_cut_off; });
    }
    Json choices = Json::array();
    for (size_t i = 0; i < choices_.size(); ++i) choices.push_back(take_piece(i));
    Json json = envelope(choices);
    json["usage"] = usage();
    return json_response(json);
  }

  void stream(const Send& send) {
    try {
      while (!is_done()) {
        std::string events;
        for (const size_t i : receive()) events += event_of(envelope(Json::array({take_piece(i)})));
        if (!send(events)) return;
      }
    } catch (const ApiError& error) {
      send(event_of(json_of(error)));
      return;
    }
    Json last = envelope(Json::array());
    last["usage"] = usage();
    send((job_.streams_usage ? event_of(last) : "") + "data: [DONE]\n\n");
  }

 private:
  struct Choice : Progress {
    size_t sent_bytes = 0;
    size_t scored_characters = 0;
    bool has_started = false;
  };

  bool is_done() const {
    return std::ranges::all_of(choices_, [](const Choice& it) { return it.result.has_value(); });
  }

  /// Returns the choices that have gained text or have ended.
  std::vector<size_t> receive() {
    std::vector<size_t> changed;
    std::vector<Progress> news = channel_->take(patience);
    for (size_t i = 0; i < news.size(); ++i) {
      auto& [text, scores, result] = news[i];
      if (result && result->stop_reason == StopReason::failure) {
        if (channel_->is_cut_off) throw ApiError(503, "stopping", result->failure);
        throw ApiError(500, "generation_failed", result->failure);
      }
      if (!text.empty() || result) changed.push_back(i);
      choices_[i].text += text;
      std::ranges::move(scores, std::back_inserter(choices_[i].scores));
      if (result) choices_[i].result = std::move(result);
    }
    return changed;
  }

  Json envelope(const Json& choices) const {
    const char* kind = job_.streams ? "chat.completion.chunk" : "chat.completion";
    return {{"id", (job_.is_chat ? "chatcmpl-" : "cmpl-") + id_},
            {"object", job_.is_chat ? kind : "text_completion"},
            {"created", time_},
            {"model", service_.model_name},
            {"choices", choices}};
  }

  Json usage() const {
    int64_t written = 0;
    int64_t reused = 0;
    for (size_t i = 0; i < choices_.size(); ++i) {
      const Generation result = choices_[i].result.value_or(Generation{});
      written += std::ssize(result.ids);
      reused += i % job_.replies_per_prompt == 0 ? result.reused_tokens : 0;
    }
    return {{"prompt_tokens", job_.prompt_tokens},
            {"completion_tokens", written},
            {"total_tokens", job_.prompt_tokens + written},
            {"prompt_tokens_details", {{"cached_tokens", reused}}}};
  }

  /// What a choice has gained since its last piece.
  Json take_piece(size_t index) {
    Choice& choice = choices_[index];
    ParsedReply reply{choice.text};
    if (job_.may_call_tools && service_.tool_format) {
      const ToolCallFormat& format = *service_.tool_format;
      reply = choice.result
                  ? format.parse(choice.text)
                  : ParsedReply{choice.text.substr(0, format.streamable_size(choice.text))};
    }
    if (!job_.may_call_several && reply.calls.size() > 1) reply.calls.resize(1);
    const std::string text =
        reply.content.substr(std::min(choice.sent_bytes, reply.content.size()));
    choice.sent_bytes += text.size();

    Json piece = {{"index", index}};
    if (job_.is_chat) {
      piece[job_.streams ? "delta" : "message"] = message_of(choice, text, reply.calls);
    } else {
      piece["text"] = text;
    }
    piece["logprobs"] = has_scores_ ? take_scores(choice) : Json();
    piece["finish_reason"] = nullptr;
    if (choice.result) {
      const bool is_cut = choice.result->stop_reason == StopReason::length;
      piece["finish_reason"] = is_cut ? "length" : reply.calls.empty() ? "stop" : "tool_calls";
    }
    return piece;
  }

  Json message_of(Choice& choice, const std::string& text,
                  const std::vector<ToolCall>& calls) const {
    Json message = Json::object();
    if (!std::exchange(choice.has_started, true)) message["role"] = "assistant";
    message["content"] = text.empty() && !calls.empty() ? Json() : Json(text);
    for (size_t i = 0; i < calls.size(); ++i) {
      Json call = {{"id", calls[i].id.empty() ? random_id() : calls[i].id},
                   {"type", "function"},
                   {"function", {{"name", calls[i].name}, {"arguments", calls[i].arguments}}}};
      if (job_.streams) call["index"] = i;
      message["tool_calls"].push_back(call);
    }
    return message;
  }

  Json take_scores(Choice& choice) const {
    const auto spelling = [&](const ScoredToken& it) {
      return std::string(service_.tokenizer.token_bytes(it.id));
    };
    const auto entry = [&](const ScoredToken& token) -> Json {
      const std::string text = spelling(token);
      return {{"token", text},
              {"logprob", token.log_probability},
              {"bytes", std::vector<uint8_t>(text.begin(), text.end())}};
    };
    Json lists;
    for (const char* key :
         job_.is_chat ? std::vector{"content"}
                      : std::vector{"tokens", "token_logprobs", "top_logprobs", "text_offset"}) {
      lists[key] = Json::array();
    }
    for (const auto& [chosen, likeliest] : std::exchange(choice.scores, {})) {
      Json top = job_.is_chat ? Json::array() : Json::object();
      if (job_.is_chat) {
        for (const ScoredToken& token : likeliest) top.push_back(entry(token));
        lists["content"].emplace_back(entry(chosen))["top_logprobs"] = top;
        continue;
      }
      for (const ScoredToken& token : likeliest) top[spelling(token)] = token.log_probability;
      lists["tokens"].push_back(spelling(chosen));
      lists["token_logprobs"].push_back(chosen.log_probability);
      lists["top_logprobs"].push_back(top);
      lists["text_offset"].push_back(choice.scored_characters);
      choice.scored_characters +=
          std::ranges::count_if(spelling(chosen), std::not_fn(is_continuation));
    }
    return lists;
  }

  const Service& service_;
  Job job_;
  bool has_scores_;
  std::vector<Choice> choices_;
  std::shared_ptr<Channel> channel_;
  std::string id_ = random_id() + random_id();
  std::time_t time_ = std::time(nullptr);
};

}  // namespace

Response json_response(const Json& json) { return {.body = text_of(json)}; }

Response error_response(const ApiError& error) {
  Response response{error.status, text_of(json_of(error))};
  // OpenAI's clients repeat any request that gets a 500, and here each would fail again.
  if (error.status == 500) response.headers["X-Should-Retry"] = "false";
  if (error.status == 429 || error.status == 503) response.headers["Retry-After"] = "1";
  if (error.status == 401) response.headers["WWW-Authenticate"] = "Bearer";
  return response;
}

Response answer_job(const Service& service, Job job, Worker& worker,
                    const std::function<bool()>& is_abandoned) {
  const bool streams = job.streams;
  const auto answer = std::make_shared<Answer>(service, std::move(job), worker);
  if (!streams) return answer->whole(is_abandoned);
  return {.content_type = "text/event-stream",
          .stream = [answer](const Send& send) { answer->stream(send); }};
}

Response answer_embeddings(const Service& service, const EmbeddingJob& job, const Model& model,
                           Worker& worker, const std::function<bool()>& is_abandoned) {
  Json data = Json::array();
  size_t token_count = 0;
  for (const std::vector<int32_t>& ids : job.inputs) {
    std::vector<float> values;
    // One at a time, so that replies move on between them.
    worker.call([&] {
      require_wanted(is_abandoned);
      try {
        values = embed(model, ids, {.pooling = job.pooling, .normalize = true});
      } catch (const Error& error) {
        throw ApiError(500, "embedding_failed", error.what());
      }
    });
    data.push_back({{"object", "embedding"},
                    {"index", data.size()},
                    {"embedding", job.as_base64 ? Json(base64(std::as_bytes(std::span(values))))
                                                : Json(values)}});
    token_count += ids.size();
  }
  return json_response(
      {{"object", "list"},
       {"data", data},
       {"model", service.model_name},
       {"usage", {{"prompt_tokens", token_count}, {"total_tokens", token_count}}}});
}

}  // namespace ingot::server
