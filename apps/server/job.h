#pragma once

#include <ctime>

#include "ingot/embed.h"
#include "ingot/tool_calls.h"
#include "server/other_fields.h"
#include "server/worker.h"

// Reads the bodies of requests. What is wrong with one is thrown as an Error that names the key.

namespace ingot::server {

constexpr size_t max_body_bytes = size_t{8} << 20;

struct Language {
  Tokenizer tokenizer;
  std::optional<ChatTemplate> chat_template;
  bool parse_special = false;
  Pooling pooling = Pooling::mean;
  std::string pooling_refusal;  ///< Why the model's own cannot be used, which only embeddings need.
};

/// What every connection may read at once.
struct Service : Language {
  Service(Language language, ModelConfig model_config, std::string name, int64_t context_tokens);

  ModelConfig config;
  std::string model_name;
  int64_t context;
  std::time_t start_time = std::time(nullptr);
  GenerateOptions chat_options;
  std::optional<ToolCallFormat> tool_format;
  OtherFields other_fields;
};

/// A request for completions, or for the next turn of a chat.
struct Job {
  bool is_chat = false;
  bool streams = false;
  bool streams_usage = false;
  bool may_call_tools = false;
  bool may_call_several = true;
  int64_t prompt_tokens = 0;
  size_t replies_per_prompt = 1;
  std::vector<Order> orders;
};

struct EmbeddingJob {
  std::vector<std::vector<int32_t>> inputs;
  bool as_base64 = false;
  Pooling pooling = Pooling::mean;
};

Job read_completion(const Service& service, std::string_view body);
Job read_chat(const Service& service, std::string_view body);
EmbeddingJob read_embeddings(const Service& service, std::string_view body);

}  // namespace ingot::server
