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
/// Most tokens are plain: whole characters that a JSON string holds as they are. Within a string
/// all of them are allowed, up to some length, so only the few others need to be tried.
class Vocabulary {
 public:
  /// From the bytes of each id. One with none is never allowed by its bytes.
  explicit Vocabulary(const std::vector<std::string_view>& tokens);

  size_t longest_bytes() const { return all_.longest_bytes; }

  Mask allowed_by_bytes(Automaton& automaton, Automaton::State state) const;

  /// The one that recent matchers of an equal program had, unless that is `full`.
  std::shared_ptr<Memo> memo_for(const std::shared_ptr<const Program>& program,
                                 const Memo* full = nullptr) const;

 private:
  TokenTrie all_;
  TokenTrie others_;
  std::vector<Mask> plain_;  // For each count, the plain tokens of no more characters.
  mutable std::mutex mutex_;
  mutable std::list<std::shared_ptr<Memo>> memos_;  // The latest first.
};

}  // namespace ingot::grammar
