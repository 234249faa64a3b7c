#pragma once

#include "train/data/record_fields.h"

namespace ingot {

/// The messages of a record, on their way through a chat template. The record's own `system`,
/// `tools` and `chat_template_kwargs` go with them.
class Conversation {
 public:
  using Json = RecordFields::Json;

  /// Checks the messages, and gives ShareGPT's the form of OpenAI's.
  static Json in_usual_form(Json messages);

  Conversation(Json messages, RecordFields& record, const ExampleFormat& format);

  /// The assistant's messages from this one on are learnt.
  Example as_example(size_t first_scored) &&;
  /// Ends by opening the assistant's turn.
  std::vector<int32_t> as_prompt() &&;

 private:
  std::vector<bool> turns_to_learn(size_t first_scored);
  ChatOptions finish();
  void check_omissions(const MarkedChat& chat);

  Json messages_;
  RecordFields& record_;
  const ExampleFormat& format_;
};

}  // namespace ingot
