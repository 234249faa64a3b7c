#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "ingot/tokenizer.h"

namespace ingot {

namespace grammar {
struct Program;
}

/// A constraint of a schema that a reply may break.
struct UnenforcedKeyword {
  std::string keyword;
  std::string place;  ///< Of its schema, such as "#/properties/tags".
};

/// The texts that a reply may be. Copies share one grammar, and threads may share a copy.
class Grammar {
 public:
  /// llama.cpp's notation. The rule named root is the whole text.
  static Grammar from_gbnf(std::string_view text);

  /// JSON that is valid under the schema, apart from what `unenforced` lists; "{}" allows any.
  static Grammar from_json_schema(std::string_view json);

  const std::vector<UnenforcedKeyword>& unenforced() const { return unenforced_; }

 private:
  friend class GrammarMatcher;
  Grammar() = default;

  std::shared_ptr<const grammar::Program> program_;
  std::vector<UnenforcedKeyword> unenforced_;
};

/// Follows one reply through a grammar, token by token. The text is always the start of valid
/// UTF-8.
class GrammarMatcher {
 public:
  /// A tokenizer's first matcher indexes its vocabulary, and later ones share that.
  GrammarMatcher(const Grammar& grammar, const Tokenizer& tokenizer);
  ~GrammarMatcher();
  GrammarMatcher(GrammarMatcher&&) noexcept;
  GrammarMatcher& operator=(GrammarMatcher&&) noexcept;

  /// Token i may come next if bit i % 32 of word i / 32 is set. The words cover the tokenizer's
  /// vocabulary, and last until the next call. No special token is allowed unless the grammar names
  /// its id, so the caller adds EOS when `can_end`. It is an error if the reply can neither go on
  /// nor end, or if the grammar proves too ambiguous.
  std::span<const uint32_t> allowed();

  /// A token that is not allowed is an error, and changes nothing.
  void accept(int32_t id);

  /// Whether the text so far is a whole text of the grammar.
  bool can_end() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace ingot
