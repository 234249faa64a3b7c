// OpenAI's /v1/chat/completions.

#include "server/choices.h"
#include "server/media.h"
#include "server/prompts.h"
#include "server/protocols.h"

namespace ingot::server {
namespace {

Json call_of(const Block& block) {
  return {{"id", block.id},
          {"type", "function"},
          {"function", {{"name", block.name}, {"arguments", block.text}}}};
}

class Chat final : public ChoicesAnswer {
 public:
  Chat(const Service& service, Job job, Body& body)
      : ChoicesAnswer(service, std::move(job), body,
                      {"chatcmpl-", "chat.completion", "chat.completion.chunk"}) {}

 private:
  Json whole_choice(size_t index) override {
    const Choice& choice = choices()[index];
    const Generation& result = *choice.result;
    const bool only_calls = result.text.empty() && choice.call_count() > 0;
    Json message = {{"role", "assistant"}, {"content", only_calls ? Json() : Json(result.text)}};
    if (!result.reasoning.empty()) message["reasoning_content"] = result.reasoning;
    for (const Block& block : choice.blocks) {
      if (block.kind == Kind::call) message["tool_calls"].push_back(call_of(block));
    }
    return {{"message", message}};
  }

  std::string delta(size_t index, Json members) {
    if (is_new(index)) members["role"] = "assistant";
    return chunk(index, {{"delta", members}});
  }

  std::string call_delta(size_t index, Json call) {
    call["index"] = choices()[index].call_count() - 1;
    return delta(index, {{"content", nullptr}, {"tool_calls", Json::array({call})}});
  }

  std::string on_open(size_t index) override {
    const Block& block = choices()[index].blocks.back();
    return block.kind == Kind::call ? call_delta(index, call_of(block)) : "";
  }

  std::string on_more(size_t index, const std::string& text) override {
    const Kind kind = choices()[index].blocks.back().kind;
    if (kind == Kind::call) return call_delta(index, {{"function", {{"arguments", text}}}});
    if (kind == Kind::text) return delta(index, {{"content", text}});
    return delta(index, {{"content", ""}, {"reasoning_content", text}});
  }

  std::string on_finish(size_t index) override {
    return delta(index, {{"content", choices()[index].call_count() > 0 ? Json() : Json("")}});
  }

  Json scores_of(size_t, std::span<const TokenScore> scores, bool) override {
    const auto entry = [&](const ScoredToken& token) -> Json {
      const std::string text = spelling(token);
      return {{"token", text},
              {"logprob", token.log_probability},
              {"bytes", std::vector<uint8_t>(text.begin(), text.end())}};
    };
    Json list = Json::array();
    for (const auto& [chosen, likeliest] : scores) {
      Json& top = list.emplace_back(entry(chosen))["top_logprobs"] = Json::array();
      for (const ScoredToken& token : likeliest) top.push_back(entry(token));
    }
    return {{"content", list}};
  }
};

/// With the data of pictures and sounds taken out.
Json take_messages(Body& body, const JsonValue& messages, Media& media) {
  Json all = body.whole(messages);
  for (size_t index = 0; const JsonValue& message : messages.items()) {
    Json& own = all[index++];
    if (!message.is_object() || !message["content"].is_list() || own["role"] == "tool") continue;
    for (size_t i = 0; const JsonValue& part : message["content"].items()) {
      if (Json medium = media.take(part); !medium.is_null()) own["content"][i] = std::move(medium);
      ++i;
    }
  }
  return all;
}

void read_tools(Body& body, ChatRequest& request) {
  if (body["functions"].size() > 0) body["functions"].reject("which tools has replaced");
  const JsonValue choice = body["tool_choice"];
  const bool is_named = choice.present() && !choice.is_text();
  if (is_named && choice["type"].text_or("function") != "function")
    choice["type"].reject_as_unimplemented();
  const std::string mode = is_named ? "required" : choice.text_or("auto");
  if (mode != "auto" && mode != "none" && mode != "required") choice.reject_as_unimplemented();
  request.requires_call = mode == "required";
  if (is_named) request.tool_choice = {choice["function"]["name"].text(), false};
  if (!body["tools"].items().empty() && mode != "none")
    request.options.tools = body.text_of(body["tools"]);
}

}  // namespace

ChatRequest read_chat_request(const Service& service, Body& body, Job& job) {
  const JsonValue messages = required(body["messages"], "messages");
  if (messages.items().empty()) messages.reject("which is empty");
  ChatRequest request = read_chat_settings(service, body);
  Media media(service);
  request.messages = take_messages(body, messages, media).dump();
  job.options.percepts = std::move(media.percepts);
  request.options.continue_final_message = body["continue_final_message"].boolean_or(false);
  request.options.add_generation_prompt = body["add_generation_prompt"].boolean_or(true);
  read_tools(body, request);
  return request;
}

std::shared_ptr<Answer> read_chat(const Service& service, Body& body) {
  require_fitting_size(service, body["messages"]);
  Job job = read_job(service, body, service.context);
  if (body["logprobs"].boolean_or(false)) {
    const JsonValue count = body["top_logprobs"];
    job.options.log_probabilities = count.present() ? count.integer(0, max_likeliest) : 0;
  }
  add_chat(service, read_chat_request(service, body, job), job);
  return std::make_shared<Chat>(service, std::move(job), body);
}

}  // namespace ingot::server
