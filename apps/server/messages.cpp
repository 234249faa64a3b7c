// Anthropic's /v1/messages.

#include <fmt/format.h>

#include "server/conversation.h"
#include "server/prompts.h"
#include "server/protocols.h"

namespace ingot::server {
namespace {

class MessageAnswer final : public Answer {
 public:
  MessageAnswer(const Service& service, Job job, bool shows_thinking)
      : Answer(service, std::move(job)), shows_thinking_(shows_thinking) {}

 private:
  const Choice& choice() const { return choices()[0]; }

  /// Clients want a signature, and only hand it back.
  Json content_of(const Block& block) const {
    if (block.kind == Kind::text) return {{"type", "text"}, {"text", block.text}};
    if (block.kind == Kind::reasoning) {
      return {{"type", "thinking"},
              {"thinking", shows_thinking_ ? block.text : ""},
              {"signature", block.id}};
    }
    const Json input = Json::parse(block.text, nullptr, false);
    return {{"type", "tool_use"},
            {"id", block.id},
            {"name", block.name},
            {"input", input.is_object() ? input : Json::object()}};
  }

  Json ending() const {
    const std::optional<Generation>& result = choice().result;
    if (!result) return {{"stop_reason", nullptr}, {"stop_sequence", nullptr}};
    const bool is_stopped = result->stop_reason == StopReason::stop_string;
    const char* reason = choice().is_cut()           ? "max_tokens"
                         : is_stopped                ? "stop_sequence"
                         : choice().call_count() > 0 ? "tool_use"
                                                     : "end_turn";
    return {{"stop_reason", reason},
            {"stop_sequence", is_stopped ? Json(result->stop_string) : Json()}};
  }

  Json counts() const {
    const Usage used = usage();
    return {{"input_tokens", used.prompt_tokens - used.cached_tokens},
            {"cache_creation_input_tokens", 0},
            {"cache_read_input_tokens", used.cached_tokens},
            {"output_tokens", used.written_tokens}};
  }

  Json whole() override {
    Json json = {{"id", "msg_" + id()},   {"type", "message"},        {"role", "assistant"},
                 {"model", model_name()}, {"content", Json::array()}, {"usage", counts()}};
    for (const Block& block : choice().blocks) json["content"].push_back(content_of(block));
    json.update(ending());
    return json;
  }

  std::string block_event(const char* type, const Json& members) const {
    Json json = {{"type", type}, {"index", choice().blocks.size() - 1}};
    json.update(members);
    return named_event(json);
  }

  std::string delta(const char* type, const char* key, const std::string& text) const {
    return block_event("content_block_delta", {{"delta", {{"type", type}, {key, text}}}});
  }

  std::string on_start() override {
    return named_event({{"type", "message_start"}, {"message", whole()}});
  }

  std::string on_open(size_t) override {
    Json content = content_of(choice().blocks.back());
    if (content.contains("signature")) content["signature"] = "";
    return block_event("content_block_start", {{"content_block", content}});
  }

  std::string on_more(size_t, const std::string& text) override {
    const Kind kind = choice().blocks.back().kind;
    if (kind == Kind::text) return delta("text_delta", "text", text);
    if (kind == Kind::call) return delta("input_json_delta", "partial_json", text);
    return shows_thinking_ ? delta("thinking_delta", "thinking", text) : "";
  }

  std::string on_close(size_t) override {
    const Block& block = choice().blocks.back();
    return (block.kind == Kind::reasoning ? delta("signature_delta", "signature", block.id) : "") +
           block_event("content_block_stop", Json::object());
  }

  std::string on_finish(size_t) override {
    return named_event({{"type", "message_delta"}, {"delta", ending()}, {"usage", counts()}}) +
           named_event({{"type", "message_stop"}});
  }

  std::string on_error(const ApiError& error) override {
    return named_event(anthropic_error(error));
  }

  bool shows_thinking_;
};

void add_content(Body& body, const std::string& role, const JsonValue& content,
                 Conversation& conversation) {
  if (content.is_text()) return conversation.add_text(role, content.text());
  for (const JsonValue& block : content.items()) {
    const std::string type = block["type"].text();
    if (type == "text") {
      // This changes with each request, and would keep every prompt from the cache.
      if (role == "system" && block["text"].text().starts_with("x-anthropic-billing-header:"))
        continue;
      conversation.add_text(role, block["text"].text());
    } else if (type == "thinking" && role == "assistant") {
      conversation.add_reasoning(block["thinking"].text());
    } else if (type == "tool_use" && role == "assistant") {
      if (!block["input"].is_object()) block["input"].reject("but should be an object");
      conversation.add_call(block["id"].text(), block["name"].text(), body.whole(block["input"]));
    } else if (type == "tool_result" && role == "user") {
      const char* start = block["is_error"].boolean_or(false) ? "Error: " : "";
      conversation.add_result(block["tool_use_id"].text(), block["content"], start);
    } else if (type != "redacted_thinking" && !conversation.add_medium(role, block)) {
      block["type"].reject(fmt::format("which is not implemented for the {}", role));
    }
  }
}

void read_tools(Body& body, Conversation& conversation, ChatRequest& request) {
  const JsonValue choice = body["tool_choice"];
  const std::string mode = choice["type"].text_or("auto");
  if (mode != "auto" && mode != "none" && mode != "any" && mode != "tool")
    choice["type"].reject_as_unimplemented();
  request.requires_call = mode == "any" || mode == "tool";
  if (choice["disable_parallel_tool_use"].boolean_or(false))
    request.tool_choice.allows_several = false;
  if (mode == "tool") request.tool_choice = {choice["name"].text(), false};
  for (const JsonValue& tool : body["tools"].items()) {
    if (tool["type"].text_or("custom") != "custom")
      tool["type"].reject("but only the client's own tools are implemented");
    if (mode != "none") conversation.add_tool(tool, body.whole(tool["input_schema"]));
  }
  request.options.tools = conversation.tools();
}

void read_thinking(const Body& body, ChatRequest& request) {
  const JsonValue thinking = body["thinking"];
  request.reasoning_effort = body["output_config"]["effort"].text_or(request.reasoning_effort);
  if (!thinking.present()) return;
  const std::string type = thinking["type"].text();
  if (type != "enabled" && type != "adaptive" && type != "disabled")
    thinking["type"].reject_as_unimplemented();
  request.enables_reasoning = type != "disabled";
  if (request.reasoning_effort == "none") request.reasoning_effort.clear();
  if (!request.enables_reasoning) request.reasoning_effort = "none";
  if (type == "enabled") request.reasoning_budget = thinking["budget_tokens"].integer(0, INT32_MAX);
}

Job read_any(const Service& service, Body& body, bool must_fit) {
  const JsonValue messages = required(body["messages"], "messages");
  if (messages.items().empty()) messages.reject("which is empty");
  if (must_fit) {
    require_fitting_size(service, messages);
    require_fitting_size(service, body["system"]);
  }
  ChatRequest request = read_chat_settings(service, body);
  Media media(service);
  Conversation conversation(media);
  add_content(body, "system", body["system"], conversation);
  for (const JsonValue& message : messages.items()) {
    const std::string role = message["role"].text();
    if (role != "user" && role != "assistant" && role != "system")
      message["role"].reject("but should be user, assistant or system");
    add_content(body, role, required(message["content"], "a message's content"), conversation);
  }
  request.messages = conversation.messages();
  request.options.continue_final_message = conversation.ends_with("assistant");
  read_tools(body, conversation, request);
  read_thinking(body, request);

  Job job = read_job(service, body, service.context);
  job.options.percepts = std::move(media.percepts);
  add_stop_strings(body["stop_sequences"], job);
  for (const JsonValue& format : {body["output_config"]["format"], body["output_format"]})
    add_format(body, format, format, job);
  add_chat(service, std::move(request), job, must_fit);
  return job;
}

}  // namespace

std::shared_ptr<Answer> read_message(const Service& service, Body& body) {
  return std::make_shared<MessageAnswer>(service, read_any(service, body, true),
                                         body["thinking"]["display"].text_or("") != "omitted");
}

Json count_tokens(const Service& service, Body& body) {
  return {{"input_tokens", read_any(service, body, false).prompts[0].size()}};
}

Json anthropic_error(const ApiError& error) {
  static const std::map<int, const char*> types = {
      {401, "authentication_error"}, {403, "permission_error"}, {404, "not_found_error"},
      {413, "request_too_large"},    {429, "rate_limit_error"}, {500, "api_error"},
      {503, "overloaded_error"}};
  const char* type =
      types.contains(error.status) ? types.at(error.status) : "invalid_request_error";
  // Agents look for these words, and then shorten the conversation.
  const char* start = error.code == "context_length_exceeded" ? "prompt is too long: " : "";
  return {{"type", "error"},
          {"error", {{"type", type}, {"message", start + std::string(error.what())}}}};
}

}  // namespace ingot::server
