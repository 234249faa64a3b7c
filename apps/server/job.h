#pragma once

#include <map>

#include "server/api_error.h"
#include "server/body.h"
#include "server/service.h"
#include "server/worker.h"

// The one request that every protocol's becomes, and the fields that they have in common.

namespace ingot::server {

constexpr int64_t max_likeliest = 20;

struct Job {
  std::vector<std::vector<int32_t>> prompts;
  GenerateOptions options;
  size_t replies_per_prompt = 1;
  bool streams = false;
  bool scores_prompts = false;
  std::map<std::string, std::string> headers = {};  ///< For the response.
};

/// The one that a request's `model` names, or none. Without adapters, any name will do.
std::string read_adapter(const Service& service, Body& body);
ApiError unknown_model(const Service& service);

/// Sampling, limits and grammars, under the names that OpenAI, vLLM and llama.cpp give them.
Job read_job(const Service& service, Body& body, int64_t default_max_tokens);

void add_stop_strings(const JsonValue& stop, Job& job);
/// `format` has a `type`, and `described` the `schema` and whether it is `strict`.
void add_format(Body& body, const JsonValue& format, const JsonValue& described, Job& job);

/// The server's defaults, with the variables and the reasoning that a request asks for.
ChatRequest read_chat_settings(const Service& service, Body& body);

/// Unless it `must_fit`, a prompt may be longer than the context.
void add_chat(const Service& service, ChatRequest request, Job& job, bool must_fit = true);

}  // namespace ingot::server
