#include "ingot/grammar.h"

#include <algorithm>
#include <span>

#include "core/error.h"
#include "text/grammar/gbnf.h"
#include "text/grammar/schema.h"
#include "text/grammar/vocabulary.h"
#include "text/jinja/json.h"

namespace ingot {
namespace {

using grammar::Automaton;
using grammar::Mask;
using grammar::Memo;

// A memo then holds about 1,000 masks of a large vocabulary.
constexpr size_t max_memo_bytes = 16 << 20;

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
  Grammar result = from_gbnf("root ::= \" \"? " + value + "\n" + compiler.rules());
  result.unenforced_ = compiler.unenforced();
  return result;
}

struct GrammarMatcher::State {
  State(const std::shared_ptr<const grammar::Program>& program, Tokenizer source)
      : tokenizer(std::move(source)), memo(vocabulary.memo_for(program)) {
    const auto lock = hold();
    current = memo->automaton.start();
  }

  std::unique_lock<std::mutex> hold() {
    std::unique_lock lock(memo->mutex);
    memo->automaton.charge_to(work);
    return lock;
  }

  /// A full memo is freed once all its matchers have moved on.
  void leave_full_memo() {
    const auto is_full = [&] {
      const auto lock = hold();
      const size_t mask_bytes =
          memo->masks.size() * static_cast<size_t>(tokenizer.vocabulary_size() / 8);
      return memo->automaton.size_bytes() + mask_bytes > max_memo_bytes + 2 * memo->adopted_bytes;
    };
    if (!is_full()) return;
    const std::shared_ptr<Memo> full = memo;
    const std::shared_ptr<Memo> next = vocabulary.memo_for(full->program, full.get());
    const std::scoped_lock lock(full->mutex, next->mutex);
    const size_t earlier_bytes = next->automaton.size_bytes();
    next->automaton.charge_to(work);
    current = next->automaton.adopt(full->automaton, current);
    next->adopted_bytes += next->automaton.size_bytes() - earlier_bytes;
    memo = next;
  }

  Mask find_allowed(Automaton::State state) const {
    Mask mask = vocabulary.allowed_by_bytes(memo->automaton, state);
    for (const int32_t id : memo->automaton.named_tokens(state)) {
      if (id >= tokenizer.vocabulary_size())
        fail("the grammar names token {}, which is outside the vocabulary", id);
      mask[id / 32] |= 1U << (id % 32);
    }
    if (!memo->automaton.can_end(state) && std::ranges::count(mask, 0U) == std::ssize(mask)) {
      fail("the grammar needs text that the tokenizer has no token for");
    }
    return mask;
  }

  Tokenizer tokenizer;
  const grammar::Vocabulary& vocabulary = tokenizer.grammar_vocabulary();
  std::shared_ptr<Memo> memo;
  Automaton::State current = Automaton::stuck;
  size_t work = 0;  // Done, less what the tokens so far have allowed.
};

GrammarMatcher::GrammarMatcher(const Grammar& grammar, const Tokenizer& tokenizer)
    : state_(std::make_unique<State>(grammar.program_, tokenizer)) {}

GrammarMatcher::~GrammarMatcher() = default;
GrammarMatcher::GrammarMatcher(GrammarMatcher&&) noexcept = default;
GrammarMatcher& GrammarMatcher::operator=(GrammarMatcher&&) noexcept = default;

std::span<const uint32_t> GrammarMatcher::allowed() {
  State& state = *state_;
  const auto lock = state.hold();
  const Automaton::State alike = state.memo->automaton.alike_for(
      state.current, static_cast<int32_t>(state.vocabulary.longest_bytes()));
  auto& masks = state.memo->masks;
  const auto found = masks.find(alike);
  return (found != masks.end() ? found : masks.emplace(alike, state.find_allowed(alike)).first)
      ->second;
}

void GrammarMatcher::accept(int32_t id) {
  State& state = *state_;
  const std::string_view bytes = state.tokenizer.token_bytes(id);
  Automaton::renew(state.work);
  state.leave_full_memo();
  const auto lock = state.hold();
  const Automaton::State next = state.memo->automaton.after_token(
      state.current, id, state.tokenizer.is_special(id) ? "" : bytes);
  if (next == Automaton::stuck) fail("the grammar does not allow token {} ({:?}) here", id, bytes);
  state.current = next;
}

bool GrammarMatcher::can_end() const {
  const auto lock = state_->hold();
  return state_->memo->automaton.can_end(state_->current);
}

}  // namespace ingot
