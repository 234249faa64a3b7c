#pragma once

#include "ingot/generate.h"
#include "ops/sample/sample.h"
#include "text/replies/guide.h"
#include "text/text_stream.h"

namespace ingot {

/// Throws an error that names the option that is out of range.
void check_options(const GenerateOptions& options);

/// One reply as its caller sees it: how its tokens are drawn, its text, and when it ends.
class Reply {
 public:
  /// `tokenizer` may be null. Otherwise it outlives this.
  Reply(const ModelConfig& config, const Tokenizer* tokenizer, GenerateOptions options);

  const GenerateOptions& options() const { return options_; }
  int64_t size() const { return std::ssize(result_.ids); }
  int64_t room() const { return options_.max_tokens - size(); }
  bool has_ended() const { return has_ended_; }
  bool is_penalised() const;
  bool is_masked() const { return guide_.has_value(); }
  /// How many of these guesses can be checked under one mask.
  size_t checkable_count(std::span<const int32_t> guesses) const;

  /// For the token `ahead` places after the next one.
  Draw draw(int32_t sequence, int64_t ahead) const;
  /// As SamplingTensors describes them, of the tokens in the context, which end with this reply's.
  std::vector<int32_t> counts(std::span<const int32_t> tokens, int64_t choice_count) const;

  /// The same for the next token under a grammar. Ends the reply if that has none to offer.
  std::vector<uint32_t> mask(int64_t choice_count);

  /// Takes the token that was drawn, which may end the reply. `logits` are needed for its score.
  void add(int32_t id, std::span<const float> logits);
  void end(StopReason reason, std::string failure = {});

  Generation& result() { return result_; }

 private:
  void read(int32_t id);
  void route(const std::vector<ReplyEvent>& events);
  void emit(const ReplyEvent& event);

  const Tokenizer* tokenizer_;
  GenerateOptions options_;
  // Bytes become characters, those become events, and only the text of those has stop strings.
  TextStream characters_;
  replies::Reader reader_;
  TextStream stream_;
  std::optional<replies::Guide> guide_;
  Generation result_;
  bool has_ended_ = false;
};

}  // namespace ingot
