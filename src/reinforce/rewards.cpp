#include <array>

#include "core/error.h"
#include "ingot/grammar.h"
#include "ingot/reinforce.h"
#include "text/pattern.h"
#include "text/words.h"

namespace ingot {
namespace {

std::string_view after_reasoning(std::string_view reply) {
  constexpr std::string_view end = "</think>";
  const size_t found = reply.rfind(end);
  return trim(found == std::string_view::npos ? reply : reply.substr(found + end.size()));
}

std::string_view answer_of(const Prompt& prompt) {
  if (!prompt.answer) {
    fail(
        "this reward needs an \"answer\", and a record has none: {:.200}. Name it with --columns "
        "answer=NAME.",
        prompt.record);
  }
  return trim(*prompt.answer);
}

Reward one_by_one(std::function<bool(const Prompt&, std::string_view reply)> is_right) {
  return [is_right = std::move(is_right)](std::span<const Attempt> attempts) {
    std::vector<double> scores;
    for (const Attempt& it : attempts)
      scores.push_back(is_right(it.prompt, after_reasoning(it.reply)) ? 1 : 0);
    return scores;
  };
}

}  // namespace

Reward exact_reward() {
  return one_by_one(
      [](const Prompt& prompt, std::string_view reply) { return reply == answer_of(prompt); });
}

Reward pattern_reward(const std::string& expression) {
  return one_by_one([pattern = Pattern(expression)](const Prompt& prompt, std::string_view reply) {
    const std::optional<std::string_view> found = pattern.last_capture(reply);
    if (!pattern.has_group()) return found.has_value();
    // An answer may be a worked solution, which ends as the reply should.
    const std::string_view answer = answer_of(prompt);
    return found && trim(*found) == trim(pattern.last_capture(answer).value_or(answer));
  });
}

Reward schema_reward(const std::string& json, const Tokenizer& tokenizer) {
  const Grammar grammar = Grammar::from_json_schema(json);
  if (!grammar.unenforced().empty()) {
    const auto& [keyword, place] = grammar.unenforced().front();
    fail("the schema cannot give a reward, as {:?} at {} would not be checked", keyword, place);
  }
  return one_by_one([=](const Prompt&, std::string_view reply) {
    try {
      GrammarMatcher matcher(grammar, tokenizer);
      // After another piece, no tokenizer puts a space before it.
      const auto ids =
          tokenizer.encode_pieces(std::array{reply, reply}, {.add_special_tokens = false}, false);
      for (const int32_t id : ids[1]) matcher.accept(id);
      return matcher.can_end();
    } catch (const Error&) {
      return false;
    }
  });
}

}  // namespace ingot
