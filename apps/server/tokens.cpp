// /tokenize and /detokenize, with the names of both vLLM and llama.cpp.

#include "server/protocols.h"

namespace ingot::server {

Json tokenize(const Service& service, Body& body) {
  Job job;
  if (body["messages"].present()) {
    add_chat(service, read_chat_request(service, body, job), job, false);
  } else {
    // llama.cpp adds none unasked.
    const bool is_content = body["content"].present();
    const JsonValue text = is_content ? body["content"] : required(body["prompt"], "a prompt");
    const bool adds =
        body["add_special_tokens"].boolean_or(body["add_special"].boolean_or(!is_content));
    job.prompts.push_back(service.tokenizer.encode(text.text(), {.add_special_tokens = adds}));
  }
  return {{"tokens", job.prompts[0]},
          {"count", job.prompts[0].size()},
          {"max_model_len", service.context}};
}

Json detokenize(const Service& service, Body& body) {
  std::vector<int32_t> ids;
  for (const JsonValue& id : required(body["tokens"], "tokens").items())
    ids.push_back(static_cast<int32_t>(id.integer(0, service.tokenizer.vocabulary_size() - 1)));
  const std::string text = service.tokenizer.decode(ids);
  return {{"prompt", text}, {"content", text}};
}

}  // namespace ingot::server
