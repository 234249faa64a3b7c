#include "text/word_splitter.h"

#include <algorithm>
#include <span>
#include <utility>

#include "core/error.h"
#include "text/character_table.h"
#include "text/utf8.h"
#include "text/words.h"

namespace ingot {
namespace {

// Unicode's own mappings stay below this, and chained replacements could pass any size.
constexpr size_t max_growth = 32;

bool marks_spaces(const Normalizer& step) {
  return step.pattern == " " && step.content == space_marker;
}

/// Splitting at spaces does nothing once a normalizer has replaced them all.
bool splits_nothing(const TokenizerDescription& description) {
  const bool has_no_spaces =
      !description.normalizers.empty() && marks_spaces(description.normalizers.back());
  return std::ranges::all_of(description.splitters, [&](const Splitter& it) {
    return has_no_spaces && it.pattern == " " && !it.inverted;
  });
}

/// SentencePiece merges over a whole text, but most of its vocabularies never join a word to the
/// spaces after it. Cutting there changes nothing, and lets words be encoded once and reused.
bool has_implicit_words(const TokenizerDescription& description) {
  const auto joins_words = [](const auto& merge) {
    return !merge.first.ends_with(space_marker) && merge.second.starts_with(space_marker);
  };
  return description.model == TokenizerModel::byte_pair &&
         (description.marks_spaces || std::ranges::any_of(description.normalizers, marks_spaces)) &&
         splits_nothing(description) && !description.byte_level && !description.ignores_merges &&
         description.find_id(space_marker) && std::ranges::none_of(description.merges, joins_words);
}

}  // namespace

WordSplitter::WordSplitter(const TokenizerDescription& description) : description_(description) {
  for (const Normalizer& step : description.normalizers) replaced_.emplace_back(step.pattern);
  for (const Splitter& step : description.splitters) {
    if (splits_nothing(description)) break;
    steps_.push_back({Pattern(step.pattern), step.behavior, step.inverted});
  }
  if (has_implicit_words(description)) steps_.push_back({Pattern("▁+[^▁]*")});
  cuts_ = find_cuts();
}

WordSplitter::Cuts WordSplitter::find_cuts() const {
  const auto is_local = [&](const Normalizer& step) {
    return step.kind == Normalizer::Kind::prepend || step == Normalizer{} ||
           (marks_spaces(step) && splits_nothing(description_));
  };
  if (description_.model != TokenizerModel::byte_pair || description_.drops_white_space)
    return Cuts::nowhere;
  if (!std::ranges::all_of(description_.normalizers, is_local)) return Cuts::nowhere;
  if (splits_nothing(description_)) {
    if (!steps_.empty()) return Cuts::before_spaces;
    const bool by_character = description_.merges.empty() && description_.normalizers.empty() &&
                              !description_.ignores_merges && !description_.fuses_unknown;
    return by_character ? Cuts::anywhere : Cuts::nowhere;
  }
  if (description_.marks_spaces) return Cuts::nowhere;

  std::span<const Splitter> steps = description_.splitters;
  if (steps.size() == 2 && steps[0] == Splitter{std::string(digit_pattern)}) steps = steps.last(1);
  const auto is = [&](std::string_view pattern) {
    return steps.size() == 1 && steps[0] == Splitter{std::string(pattern)};
  };
  if (is(word_pattern)) return Cuts::before_white_space;
  // These join punctuation to the line breaks after it.
  const bool is_known =
      is(llama3_pattern) || is(qwen2_pattern) || is(qwen35_pattern) || is(tekken_pattern);
  return is_known ? Cuts::before_spaces : Cuts::nowhere;
}

bool WordSplitter::can_cut(std::string_view text, size_t offset) const {
  switch (cuts_) {
    case Cuts::nowhere: return false;
    case Cuts::anywhere: return !is_continuation(text[offset]);
    case Cuts::before_white_space: return white_space_begins(text, offset);
    case Cuts::before_spaces: break;
  }
  return text[offset] == ' ' && white_space_begins(text, offset) &&
         !text.substr(0, offset).ends_with(space_marker);
}

std::string WordSplitter::normalize(std::string_view text, Place place) const {
  std::string result(text);
  for (size_t index = 0; index < replaced_.size(); ++index) {
    const Normalizer& step = description_.normalizers[index];
    switch (step.kind) {
      case Normalizer::Kind::normal_form: result = to_normal_form(result, step.form); break;
      case Normalizer::Kind::lower_case: result = to_lower_case(result); break;
      case Normalizer::Kind::table: result = rewrite_by_table(step.content, result); break;
      case Normalizer::Kind::prepend:
        if (place != Place::after_cut && !result.empty()) result.insert(0, step.content);
        break;
      case Normalizer::Kind::replace:
        replaced_[index].scan(std::exchange(result, {}), [&](std::string_view piece, bool matches) {
          result += matches ? step.content : piece;
          if (result.size() / max_growth > text.size()) {
            fail("the tokenizer's normalizer makes the text over {} times as long", max_growth);
          }
        });
    }
  }
  return result;
}

void WordSplitter::split(std::string_view normalized, Place place, const Visitor& visit) const {
  if (!description_.drops_white_space) return mark_and_split(normalized, place, visit);
  static const Pattern white_space(R"(\s+)");
  white_space.scan(normalized, [&](std::string_view piece, bool is_space) {
    if (!is_space && !piece.empty()) mark_and_split(piece, place, visit);
    place = Place::after_token;
  });
}

void WordSplitter::mark_and_split(std::string_view normalized, Place place,
                                  const Visitor& visit) const {
  const bool wants_space =
      description_.prefix_space == PrefixSpace::always
          ? place != Place::after_cut
          : description_.prefix_space == PrefixSpace::first && place == Place::start;
  if (!wants_space && !description_.marks_spaces) return split_from(0, normalized, visit);

  const std::string_view space = description_.marks_spaces ? space_marker : " ";
  std::string text = replace_all(normalized, " ", space);
  if (wants_space && !text.starts_with(space)) text.insert(0, space);
  split_from(0, text, visit);
}

void WordSplitter::split_from(size_t step, std::string_view text, const Visitor& visit) const {
  if (text.empty()) return;
  if (step == steps_.size()) return visit(text);
  using enum Splitter::Behavior;
  const Step& current = steps_[step];
  std::string_view word;
  bool previous_matches = false;
  current.pattern.scan(text, [&](std::string_view piece, bool matches) {
    matches = matches != current.inverted;
    const bool joins = (current.behavior == merged_with_previous && matches && !previous_matches) ||
                       (current.behavior == merged_with_next && previous_matches && !matches) ||
                       (current.behavior == contiguous && matches == previous_matches);
    previous_matches = matches;
    if (joins && !word.empty()) {
      word = {word.data(), word.size() + piece.size()};
      return;
    }
    split_from(step + 1, word, visit);
    word = current.behavior == removed && matches ? std::string_view() : piece;
  });
  split_from(step + 1, word, visit);
}

}  // namespace ingot
