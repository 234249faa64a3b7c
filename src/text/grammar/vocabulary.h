#pragma once

#include <list>
#include <memory>
#include <mutex>
#include <span>
#include <unordered_map>

#include "text/grammar/automaton.h"
#include "text/grammar/token_trie.h"

namespace ingot::grammar {

/// As `GrammarMatcher::allowed` describes it.
using Mask = std::vector<uint32_t>;

/// What the matchers of one program have worked out so far. They hold the mutex to use it.
struct Memo {
  explicit Memo(std::shared_ptr<const Program> source) : program(std::move(source)) {}

  const std::shared_ptr<const Program> program;
  std::mutex mutex;
  Automaton automaton{*program};
  std::unordered_map<Automaton::State, Mask> masks;
  size_t adopted_bytes = 0;  ///< Of the states that came from a full memo.
};

/// A tokenizer's tokens, arranged to find those that a grammar allows. Threads may share it.
///
/// Most tokens have only characters of one alphabet: small letters, say, or all that a JSON string
/// holds unescaped. Where any text of an alphabet is allowed, up to some length, so are its tokens,
/// and only the others need to be tried.
class Vocabulary {
 public:
  /// From the bytes of each id. One with none is never allowed by its bytes.
  explicit Vocabulary(const std::vector<std::string_view>& tokens);

  size_t longest_bytes() const { return longest_bytes_; }

  Mask allowed_by_bytes(Automaton& automaton, Automaton::State state) const;

  /// The one that recent matchers of an equal program had, unless that is `full`.
  std::shared_ptr<Memo> memo_for(const std::shared_ptr<const Program>& program,
                                 const Memo* full = nullptr) const;

 private:
  /// For each alphabet from the narrowest, and then for the tokens that are in none.
  struct Slice {
    TokenTrie own;                // Its tokens that are in no narrower one.
    std::vector<Mask> by_length;  // For each count, all its tokens of no more characters.
  };

  size_t longest_bytes_ = 0;
  std::vector<Slice> slices_;
  mutable std::mutex mutex_;
  mutable std::list<std::shared_ptr<Memo>> memos_;  // The latest first.
};

}  // namespace ingot::grammar
