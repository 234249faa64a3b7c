#include "text/replies/guide.h"

#include <algorithm>
#include <functional>
#include <utility>

#include "ingot/error.h"
#include "text/words.h"

namespace ingot::replies {
namespace {

/// A token that is not allowed changes nothing.
bool try_accept(GrammarMatcher& matcher, int32_t id) {
  try {
    matcher.accept(id);
    return true;
  } catch (const Error&) {
    return false;
  }
}

const Grammar& gap_grammar() {
  static const Grammar gap = Grammar::from_gbnf(R"(root ::= "\n"{1,2})");
  return gap;
}

}  // namespace

bool Guide::is_needed(const ReplyPlan& plan, const std::optional<Grammar>& answer) {
  return answer || plan.calls || plan.reasoning_budget;
}

Guide::Guide(const Reader& reader, std::optional<Grammar> answer, Tokenizer tokenizer)
    : answer_(std::move(answer)), tokenizer_(std::move(tokenizer)) {
  follow(reader, 0);
}

void Guide::start(const std::optional<Grammar>& grammar) {
  if (grammar) matchers_.emplace_back(*grammar, tokenizer_);
}

void Guide::begin_part(const Reader& reader) {
  const ReplyPlan& plan = reader.plan();
  matchers_.clear();
  shadow_.reset();
  if (plan.form.needs_opening && reader.zone() == Zone::start) {
    start(plan.text_opening);
  } else if (is_held(reader)) {
    start(answer_);
    if (part_count_ > 0) gap_.emplace(gap_grammar(), tokenizer_);
  } else {
    if (plan.calls && plan.form.calls->trigger.empty()) shadow_.emplace(*plan.calls, tokenizer_);
    return;
  }
  if (part_count_ == 0) start(plan.reasoning_opening);
  start(plan.calls);
}

void Guide::follow(const Reader& reader, int64_t reasoning_tokens) {
  const ReplyPlan& plan = reader.plan();
  const Zone zone = reader.zone();
  const bool has_moved = std::exchange(zone_, zone) != zone;
  if (zone == Zone::reasoning) {
    if (has_moved) matchers_.clear();
    shadow_.reset();
    if (matchers_.empty() && reasoning_tokens >= plan.reasoning_budget.value_or(INT64_MAX))
      start(plan.reasoning_closing);
    return;
  }
  if (std::exchange(part_count_, reader.part_count()) != reader.part_count()) {
    begin_part(reader);
  } else if (zone == Zone::text && has_moved && plan.form.needs_opening && !reader.has_called()) {
    matchers_.clear();
    start(answer_);
  }
  if (!matchers_.empty() || !plan.calls) return;
  if (shadow_ && reader.has_called()) {
    matchers_.push_back(*std::exchange(shadow_, std::nullopt));
  } else if (zone == Zone::calls && has_moved && !plan.form.calls->trigger.empty()) {
    if (auto matcher = after_text(*plan.calls, reader.after_trigger()))
      matchers_.push_back(*std::move(matcher));
  }
}

void Guide::accept(const Reader& reader, int32_t id, int64_t reasoning_tokens) {
  if (gap_ && try_accept(*gap_, id)) return;
  gap_.reset();
  if (shadow_ && !try_accept(*shadow_, id)) shadow_.reset();
  // The last that is left says why it refuses.
  for (size_t i = matchers_.size(); i-- > 0;) {
    if (matchers_.size() == 1) {
      matchers_[0].accept(id);
    } else if (!try_accept(matchers_[i], id)) {
      matchers_.erase(matchers_.begin() + static_cast<std::ptrdiff_t>(i));
    }
  }
  follow(reader, reasoning_tokens);
}

std::optional<GrammarMatcher> Guide::after_text(const Grammar& grammar, std::string_view text) {
  if (byte_tokens_.empty() && !text.empty()) {
    byte_tokens_.assign(256, -1);
    for (int32_t id = 0; id < tokenizer_.vocabulary_size(); ++id) {
      const std::string_view bytes = tokenizer_.token_bytes(id);
      if (bytes.size() == 1 && !tokenizer_.is_special(id)) byte_tokens_[bytes[0] & 0xFF] = id;
    }
  }
  GrammarMatcher matcher(grammar, tokenizer_);
  for (const char byte : text) {
    if (!try_accept(matcher, byte_tokens_[byte & 0xFF])) return std::nullopt;
  }
  return matcher;
}

/// A token that finishes a mark may run on past it, into what a grammar is about to hold.
std::span<const uint32_t> Guide::free_mask(const Reader& reader) {
  const bool is_reasoning = reader.zone() == Zone::reasoning;
  const bool is_watched = is_reasoning ? is_held(reader) : reader.plan().calls.has_value();
  const std::string missing(
      is_watched ? reader.missing_part(is_reasoning ? reader.closing() : reader.trigger()) : "");
  std::vector<uint32_t>& mask = free_masks_[missing];
  if (!mask.empty()) return mask;
  mask.assign(static_cast<size_t>(tokenizer_.vocabulary_size() + 31) / 32, ~0U);
  for (int32_t id = 0; !missing.empty() && id < tokenizer_.vocabulary_size(); ++id) {
    const std::string_view bytes = tokenizer_.token_bytes(id);
    if (bytes.size() <= missing.size() || !bytes.starts_with(missing)) continue;
    const std::string_view more = bytes.substr(missing.size());
    if (is_reasoning ? trim(more).empty() : after_text(*reader.plan().calls, more).has_value())
      continue;
    mask[id / 32] &= ~(1U << id % 32);
  }
  return mask;
}

std::span<const uint32_t> Guide::allowed(const Reader& reader) {
  if (matchers_.empty()) return free_mask(reader);
  const std::span<const uint32_t> first = matchers_[0].allowed();
  if (matchers_.size() == 1 && !gap_) return first;
  joined_mask_.assign(first.begin(), first.end());
  const auto join = [&](GrammarMatcher& matcher) {
    std::ranges::transform(joined_mask_, matcher.allowed(), joined_mask_.begin(), std::bit_or());
  };
  std::for_each(matchers_.begin() + 1, matchers_.end(), join);
  if (gap_) join(*gap_);
  return joined_mask_;
}

bool Guide::can_end(const Reader& reader) const {
  if (matchers_.empty()) return !is_held(reader);
  return std::ranges::any_of(matchers_, &GrammarMatcher::can_end);
}

size_t Guide::free_count(const Reader& reader, std::span<const int32_t> ids,
                         int64_t reasoning_tokens) const {
  const bool is_reasoning = reader.zone() == Zone::reasoning;
  if (!matchers_.empty() || (!is_reasoning && reader.zone() != Zone::text)) return 0;
  std::string starts;
  for (const std::string_view mark : {reader.trigger(), reader.closing()}) {
    if (!reader.missing_part(mark).empty()) return 0;
    starts += mark.substr(0, 1);
  }
  const int64_t room = reader.plan().reasoning_budget.value_or(INT64_MAX) - reasoning_tokens;
  size_t count = 0;
  while (count < ids.size() && (!is_reasoning || std::cmp_less(count + 1, room)) &&
         tokenizer_.token_bytes(ids[count]).find_first_of(starts) == std::string_view::npos) {
    ++count;
  }
  return count;
}

}  // namespace ingot::replies
