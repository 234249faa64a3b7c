#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "text/pattern.h"
#include "text/tokenizer_description.h"

namespace ingot {

/// Normalizes the text between added tokens, and cuts it into the words that are encoded apart.
class WordSplitter {
 public:
  /// Where a stretch of text lies.
  enum class Place { start, after_token, after_cut };
  using Visitor = std::function<void(std::string_view word)>;

  /// `description` has to outlive this.
  explicit WordSplitter(const TokenizerDescription& description);

  std::string normalize(std::string_view text, Place place) const;
  void split(std::string_view normalized, Place place, const Visitor& visit) const;

  /// Whether the words of `text` are those of its two sides. It may err towards false.
  bool can_cut(std::string_view text, size_t offset) const;

 private:
  enum class Cuts { nowhere, before_spaces, before_white_space, anywhere };
  struct Step {
    Pattern pattern;
    Splitter::Behavior behavior = Splitter::Behavior::isolated;
    bool inverted = false;
  };

  Cuts find_cuts() const;
  void mark_and_split(std::string_view normalized, Place place, const Visitor& visit) const;
  void split_from(size_t step, std::string_view text, const Visitor& visit) const;

  const TokenizerDescription& description_;
  std::vector<Pattern> replaced_;  // One for each normalizer.
  std::vector<Step> steps_;
  Cuts cuts_;
};

}  // namespace ingot
