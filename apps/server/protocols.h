#pragma once

#include "server/answer.h"

// Each protocol reads a request's body. The answer that it gives has not started yet.

namespace ingot::server {

std::shared_ptr<Answer> read_completion(const Service& service, Body& body);
std::shared_ptr<Answer> read_chat(const Service& service, Body& body);
std::shared_ptr<Answer> read_response(const Service& service, Body& body);
std::shared_ptr<Answer> read_message(const Service& service, Body& body);

// These need no model.
Json count_tokens(const Service& service, Body& body);
Json tokenize(const Service& service, Body& body);
Json detokenize(const Service& service, Body& body);

/// The messages and tools of OpenAI's chats. The job gets their pictures and sounds.
ChatRequest read_chat_request(const Service& service, Body& body, Job& job);

Json openai_error(const ApiError& error);
Json anthropic_error(const ApiError& error);

}  // namespace ingot::server
