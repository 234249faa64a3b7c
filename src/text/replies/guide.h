#pragma once

#include <map>
#include <optional>
#include <span>
#include <vector>

#include "ingot/grammar.h"
#include "text/replies/reader.h"

namespace ingot::replies {

/// Says which tokens may come next. Reasoning and text are free, and a grammar takes over when the
/// reader finds that a call, or an answer with a format, begins.
class Guide {
 public:
  /// Whether such a reply needs one.
  static bool is_needed(const ReplyPlan& plan, const std::optional<Grammar>& answer);

  /// Every function takes the reply's one reader. `answer` is the grammar of its text.
  Guide(const Reader& reader, std::optional<Grammar> answer, Tokenizer tokenizer);

  /// As GrammarMatcher's.
  std::span<const uint32_t> allowed(const Reader& reader);
  bool can_end(const Reader& reader) const;
  /// After the reader has had the token's text.
  void accept(const Reader& reader, int32_t id, int64_t reasoning_tokens);

  /// How many of `ids` can follow one another with no change to what is allowed.
  size_t free_count(const Reader& reader, std::span<const int32_t> ids,
                    int64_t reasoning_tokens) const;

 private:
  bool is_held(const Reader& reader) const { return answer_ || reader.plan().is_held; }
  void follow(const Reader& reader, int64_t reasoning_tokens);
  void begin_part(const Reader& reader);
  void start(const std::optional<Grammar>& grammar);
  /// Nothing if the grammar does not allow `text`.
  std::optional<GrammarMatcher> after_text(const Grammar& grammar, std::string_view text);
  std::span<const uint32_t> free_mask(const Reader& reader);

  std::optional<Grammar> answer_;
  Tokenizer tokenizer_;
  std::vector<GrammarMatcher> matchers_;  // The reply follows any of these. With none it is free.
  std::optional<GrammarMatcher> gap_;     // Of white space after the reasoning, before they start.
  std::optional<GrammarMatcher> shadow_;  // Of calls without a trigger, until a tool is named.
  int part_count_ = -1;
  Zone zone_ = Zone::start;
  std::vector<uint32_t> joined_mask_;
  std::map<std::string, std::vector<uint32_t>> free_masks_;  // By what is missing of a mark.
  std::vector<int32_t> byte_tokens_;
};

}  // namespace ingot::replies
