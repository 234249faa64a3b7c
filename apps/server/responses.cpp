// OpenAI's /v1/responses. Nothing is stored, so each request carries its whole conversation.

#include "server/conversation.h"
#include "server/prompts.h"
#include "server/protocols.h"

namespace ingot::server {
namespace {

std::string id_of(const Block& block) {
  return (block.kind == Kind::call ? "fc_" : block.kind == Kind::text ? "msg_" : "rs_") + block.id;
}

Json part_of(const Block& block) {
  if (block.kind == Kind::reasoning) return {{"type", "reasoning_text"}, {"text", block.text}};
  return {{"type", "output_text"}, {"text", block.text}, {"annotations", Json::array()}};
}

Json item_of(const Block& block, std::string_view status) {
  Json item = {{"id", id_of(block)}, {"status", status}};
  if (block.kind == Kind::call) {
    item.update({{"type", "function_call"},
                 {"call_id", block.id},
                 {"name", block.name},
                 {"arguments", block.text}});
    return item;
  }
  item.update(block.kind == Kind::text ? Json{{"type", "message"}, {"role", "assistant"}}
                                       : Json{{"type", "reasoning"}, {"summary", Json::array()}});
  item["content"] = status == "in_progress" ? Json::array() : Json::array({part_of(block)});
  return item;
}

std::string events_of(const Block& block) {
  return block.kind == Kind::call   ? "function_call_arguments"
         : block.kind == Kind::text ? "output_text"
                                    : "reasoning_text";
}

class ResponseAnswer final : public Answer {
 public:
  /// A response repeats its request's `settings`.
  ResponseAnswer(const Service& service, Job job, Json settings)
      : Answer(service, std::move(job)), settings_(std::move(settings)) {}

 private:
  const Choice& choice() const { return choices()[0]; }
  const Block& block() const { return choice().blocks.back(); }

  const char* status_of(const Block& which) const {
    return &which == &block() && choice().is_cut() ? "incomplete" : "completed";
  }

  Json whole() override {
    Json json = {{"id", "resp_" + id()},          {"object", "response"},    {"created_at", time()},
                 {"model", model_name()},         {"status", "in_progress"}, {"error", nullptr},
                 {"incomplete_details", nullptr}, {"output", Json::array()}, {"usage", nullptr}};
    json.update(settings_);
    if (!choice().result) return json;
    json["status"] = choice().is_cut() ? "incomplete" : "completed";
    if (choice().is_cut()) json["incomplete_details"] = {{"reason", "max_output_tokens"}};
    for (const Block& each : choice().blocks)
      json["output"].push_back(item_of(each, status_of(each)));
    const Usage used = usage();
    json["usage"] = {{"input_tokens", used.prompt_tokens},
                     {"input_tokens_details", {{"cached_tokens", used.cached_tokens}}},
                     {"output_tokens", used.written_tokens},
                     {"output_tokens_details", {{"reasoning_tokens", used.reasoning_tokens}}},
                     {"total_tokens", used.prompt_tokens + used.written_tokens}};
    return json;
  }

  std::string event(const std::string& type, const Json& members) {
    Json json = {{"type", "response." + type}, {"sequence_number", event_count_++}};
    json.update(members);
    return named_event(json);
  }

  std::string item_event(const std::string& type, const char* status) {
    return event(
        type, {{"output_index", choice().blocks.size() - 1}, {"item", item_of(block(), status)}});
  }

  /// About something within the last item.
  std::string inner_event(const std::string& type, Json members) {
    members.update({{"item_id", id_of(block())}, {"output_index", choice().blocks.size() - 1}});
    if (block().kind != Kind::call) members["content_index"] = 0;
    if (type.starts_with("output_text")) members["logprobs"] = Json::array();
    return event(type, members);
  }

  std::string on_start() override {
    const std::string created = event("created", {{"response", whole()}});
    return created + event("in_progress", {{"response", whole()}});
  }

  std::string on_open(size_t) override {
    std::string events = item_event("output_item.added", "in_progress");
    if (block().kind != Kind::call)
      events += inner_event("content_part.added", {{"part", part_of(block())}});
    return events;
  }

  std::string on_more(size_t, const std::string& text) override {
    return inner_event(events_of(block()) + ".delta", {{"delta", text}});
  }

  std::string on_close(size_t) override {
    const bool is_call = block().kind == Kind::call;
    std::string events =
        inner_event(events_of(block()) + ".done",
                    is_call ? Json{{"name", block().name}, {"arguments", block().text}}
                            : Json{{"text", block().text}});
    if (!is_call) events += inner_event("content_part.done", {{"part", part_of(block())}});
    return events + item_event("output_item.done", status_of(block()));
  }

  std::string on_finish(size_t) override {
    return event(choice().is_cut() ? "incomplete" : "completed", {{"response", whole()}});
  }

  std::string on_error(const ApiError& error) override {
    Json failed = whole();
    failed["status"] = "failed";
    failed["error"] = {{"code", "server_error"}, {"message", error.what()}};
    return event("failed", {{"response", failed}});
  }

  Json settings_;
  int64_t event_count_ = 0;
};

void add_item(const JsonValue& item, Conversation& conversation) {
  const std::string type = item["type"].text_or("message");
  if (type == "message") {
    conversation.add_content(item["role"].text(), item["content"]);
  } else if (type == "reasoning") {
    conversation.add_reasoning(
        joined_text(item[item["content"].size() > 0 ? "content" : "summary"]));
  } else if (type == "function_call") {
    conversation.add_call(item["call_id"].text(), item["name"].text(), item["arguments"].text());
  } else if (type == "function_call_output") {
    conversation.add_result(item["call_id"].text(), item["output"]);
  } else {
    item["type"].reject_as_unimplemented();
  }
}

void read_tools(Body& body, Conversation& conversation, ChatRequest& request) {
  const JsonValue choice = body["tool_choice"];
  const std::string mode = choice.is_object() ? choice["type"].text() : choice.text_or("auto");
  if (mode != "auto" && mode != "none" && mode != "required" && mode != "function")
    (choice.is_object() ? choice["type"] : choice).reject_as_unimplemented();
  request.requires_call = mode == "required" || mode == "function";
  if (mode == "function") request.tool_choice = {choice["name"].text(), false};
  for (const JsonValue& tool : body["tools"].items()) {
    if (tool["type"].text() != "function")
      tool["type"].reject("but only functions are implemented");
    if (mode != "none") conversation.add_tool(tool, body.whole(tool["parameters"]));
  }
  request.options.tools = conversation.tools();
}

Json settings_of(Body& body, const Job& job) {
  Json settings = {{"temperature", body["temperature"].number_or(job.options.sampling.temperature)},
                   {"top_p", body["top_p"].number_or(job.options.sampling.top_p)},
                   {"parallel_tool_calls", true},
                   {"tool_choice", "auto"},
                   {"tools", Json::array()},
                   {"store", false}};
  for (const char* key : {"instructions", "max_output_tokens", "metadata", "parallel_tool_calls",
                          "reasoning", "text", "tool_choice", "tools"}) {
    if (body[key].present()) settings[key] = body.whole(body[key]);
  }
  return settings;
}

}  // namespace

std::shared_ptr<Answer> read_response(const Service& service, Body& body) {
  for (const char* key : {"previous_response_id", "conversation"}) {
    if (body[key].present())
      body[key].reject("but nothing is stored. Send the whole conversation as input.");
  }
  for (const JsonValue& extra : body["include"].items()) {
    if (extra.text() == "message.output_text.logprobs") extra.reject_as_unimplemented();
  }
  const JsonValue input = required(body["input"], "an input");
  require_fitting_size(service, input);
  require_fitting_size(service, body["instructions"]);
  ChatRequest request = read_chat_settings(service, body);
  Media media(service);
  Conversation conversation(media);
  if (body["instructions"].present()) conversation.add_text("system", body["instructions"].text());
  if (input.is_text()) {
    conversation.add_text("user", input.text());
  } else {
    if (input.items().empty()) input.reject("which is empty");
    for (const JsonValue& item : input.items()) add_item(item, conversation);
  }
  request.messages = conversation.messages();
  read_tools(body, conversation, request);

  Job job = read_job(service, body, service.context);
  job.options.percepts = std::move(media.percepts);
  add_format(body, body["text"]["format"], body["text"]["format"], job);
  add_chat(service, std::move(request), job);
  // What is repeated counts as read, so the rest is looked at first.
  body.check_rest(service.other_fields);
  Json settings = settings_of(body, job);
  return std::make_shared<ResponseAnswer>(service, std::move(job), std::move(settings));
}

}  // namespace ingot::server
