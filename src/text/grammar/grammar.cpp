#include "ingot/grammar.h"

#include <algorithm>
#include <span>
#include <unordered_map>

#include "core/error.h"
#include "text/grammar/automaton.h"
#include "text/grammar/gbnf.h"
#include "text/grammar/schema.h"
#include "text/jinja/json.h"
#include "text/token_trie.h"

namespace ingot {
namespace {

using grammar::Automaton;

// For each matcher. It holds some 400 masks of a large vocabulary, where JSON needs a few dozen.
constexpr size_t max_cache_bytes = 8 << 20;

}  // namespace

Grammar Grammar::from_gbnf(std::string_view text) {
  Grammar result;
  result.program_ = std::make_shared<grammar::Program>(grammar::compile(grammar::parse_gbnf(text)));
  return result;
}

Grammar Grammar::from_json_schema(std::string_view json) {
  grammar::SchemaCompiler compiler;
  const std::string value = compiler.add(jinja::parse_json(json, "the schema"));
  // A SentencePiece model starts its replies with a space.
  return from_gbnf("root ::= \" \"? " + value + "\n" + compiler.rules());
}

struct GrammarMatcher::State {
  State(std::shared_ptr<const grammar::Program> source, Tokenizer vocabulary)
      : program(std::move(source)), tokenizer(std::move(vocabulary)) {}

  /// Tokens that share their first bytes share the work of following them.
  std::vector<uint32_t> find_allowed() {
    std::vector<uint32_t> mask(word_count);
    const auto allow = [&](uint32_t id) { mask[id / 32] |= 1U << (id % 32); };
    std::vector<Automaton::State> path(trie.longest_bytes + 1, current);
    for (size_t index = 0; index < trie.nodes.size();) {
      const TokenTrie::Node node = trie.nodes[index];
      const Automaton::State next = automaton.after_byte(path[node.depth], node.byte);
      if (next == Automaton::stuck) {
        index = node.after;
        continue;
      }
      path[node.depth + 1] = next;
      if (node.id != TokenTrie::no_token) allow(node.id);
      ++index;
    }
    for (const int32_t id : automaton.named_tokens(current)) {
      if (id >= tokenizer.vocabulary_size())
        fail("the grammar names token {}, which is outside the vocabulary", id);
      allow(id);
    }
    if (!automaton.can_end(current) && std::ranges::count(mask, 0U) == std::ssize(mask)) {
      fail("the grammar needs text that the tokenizer has no token for");
    }
    return mask;
  }

  std::shared_ptr<const grammar::Program> program;
  Tokenizer tokenizer;
  const TokenTrie& trie = tokenizer.trie();
  size_t word_count = (tokenizer.vocabulary_size() + 31) / 32;
  Automaton automaton{*program};
  Automaton::State current = automaton.start();
  std::unordered_map<Automaton::State, std::vector<uint32_t>> masks;
};

GrammarMatcher::GrammarMatcher(const Grammar& grammar, const Tokenizer& tokenizer)
    : state_(std::make_unique<State>(grammar.program_, tokenizer)) {}

GrammarMatcher::~GrammarMatcher() = default;
GrammarMatcher::GrammarMatcher(GrammarMatcher&&) noexcept = default;
GrammarMatcher& GrammarMatcher::operator=(GrammarMatcher&&) noexcept = default;

std::span<const uint32_t> GrammarMatcher::allowed() {
  State& state = *state_;
  if (const auto found = state.masks.find(state.current); found != state.masks.end())
    return found->second;
  if (state.automaton.cache_bytes() + state.masks.size() * state.word_count * sizeof(uint32_t) >
      max_cache_bytes) {
    state.masks.clear();
    state.current = state.automaton.forget_all_but(state.current);
  }
  return state.masks[state.current] = state.find_allowed();
}

void GrammarMatcher::accept(int32_t id) {
  const std::string_view bytes = state_->tokenizer.token_bytes(id);
  state_->automaton.renew_budget();
  const Automaton::State next = state_->automaton.after_token(
      state_->current, id, state_->tokenizer.is_special(id) ? "" : bytes);
  if (next == Automaton::stuck) fail("the grammar does not allow token {} ({:?}) here", id, bytes);
  state_->current = next;
}

bool GrammarMatcher::can_end() const { return state_->automaton.can_end(state_->current); }

}  // namespace ingot
