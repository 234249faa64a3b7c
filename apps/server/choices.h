#pragma once

#include "server/answer.h"

namespace ingot::server {

/// What OpenAI's chats and completions have in common: a list of choices, whole or in chunks.
class ChoicesAnswer : public Answer {
 public:
  struct Names {
    const char* id_prefix;
    const char* whole;
    const char* chunk;
  };

  /// Reads `n` and `stream_options`.
  ChoicesAnswer(const Service& service, Job job, Body& body, Names names);

 protected:
  /// A choice's own members, for all of it.
  virtual Json whole_choice(size_t index) = 0;
  /// Is called once for each piece, with the scores that are new since the last.
  virtual Json scores_of(size_t index, std::span<const TokenScore> scores, bool is_last) = 0;

  /// An event with a choice's own `members`.
  std::string chunk(size_t index, const Json& members);
  /// Whether no piece of a choice has been written yet.
  bool is_new(size_t index) const { return !scored_counts_[index].has_value(); }
  std::string spelling(const ScoredToken& token) const;

 private:
  Json whole() final;
  std::string on_end() final;
  std::string on_error(const ApiError& error) final;

  Json piece(size_t index, const Json& members);
  Json envelope(const Json& pieces, bool has_usage) const;

  Names names_;
  bool streams_usage_;
  std::vector<std::optional<size_t>> scored_counts_;
};

}  // namespace ingot::server
