#include "text/replies/grammars.h"

#include <fmt/ranges.h>

#include "core/error.h"
#include "text/grammar/gbnf.h"
#include "text/replies/argument_compiler.h"
#include "text/replies/mark_gbnf.h"
#include "text/words.h"

namespace ingot::replies {
namespace {

/// A SentencePiece model starts its replies with a space.
std::string start_gbnf(const ReplyForm& form, const Tokenizer& tokenizer) {
  if (!form.resumption.empty()) return exact_gbnf(form.resumption, tokenizer) + "?";
  return tokenizer.strips_leading_space() ? R"(" "?)" : "";
}

/// With room for white space before it, unless that is where the mark has some.
std::string spaced(std::string_view mark) {
  const bool has_space = trim_start(mark).size() < mark.size();
  return fmt::format("{}{}", has_space || mark.empty() ? "" : " ", mark);
}

}  // namespace

Grammar call_grammar(const ReplyForm& form, std::span<const Tool> tools, const Tokenizer& tokenizer,
                     const CallChoice& choice, std::vector<UnenforcedKeyword>* unenforced) {
  const CallForm& calls = *form.calls;
  ArgumentCompiler compiler(calls, tokenizer);
  std::vector<std::string> choices;
  for (const Tool& tool : tools) {
    choices.push_back(
        fmt::format("{} call-middle {}", grammar::literal_gbnf(tool.name), compiler.add(tool)));
  }
  if (unenforced != nullptr) *unenforced = compiler.unenforced();
  std::vector<std::string> leads = calls.leads;
  if (!calls.trigger.empty()) leads[0] = spaced(leads[0]);
  const std::string trigger =
      choice.has_trigger ? start_gbnf(form, tokenizer) + exact_gbnf(calls.trigger, tokenizer) : "";
  const std::string closing = mark_gbnf(calls.closing, tokenizer);
  // Some templates end every call with a line break.
  const std::string ending = choice.allows_several && calls.joint
                                 ? fmt::format("({} call-one)* {} [\\n]?",
                                               mark_gbnf(spaced(*calls.joint), tokenizer), closing)
                                 : closing;
  return Grammar::from_gbnf(
      fmt::format("root ::= {} {} call-one {}\ncall-one ::= ({}) {} {}\ncall-middle ::= {}\n{}{}",
                  trigger, any_mark_gbnf(leads, tokenizer), ending, fmt::join(choices, " | "),
                  calls.has_late_id ? mark_gbnf(late_id, tokenizer) + "?" : "",
                  mark_gbnf(calls.tail, tokenizer), any_mark_gbnf(calls.middles, tokenizer),
                  mark_rules, compiler.rules()));
}

Grammar opening_grammar(const ReplyForm& form, std::span<const std::string> marks,
                        const Tokenizer& tokenizer) {
  return Grammar::from_gbnf(fmt::format("root ::= {} {} .*\n{}", start_gbnf(form, tokenizer),
                                        any_mark_gbnf(marks, tokenizer), mark_rules));
}

Grammar exact_grammar(std::string_view mark, const Tokenizer& tokenizer) {
  return Grammar::from_gbnf("root ::= " + exact_gbnf(mark, tokenizer));
}

std::vector<Tool> chosen_tools(std::vector<Tool> tools, const std::string& name) {
  std::erase_if(tools, [&](const Tool& tool) { return !name.empty() && tool.name != name; });
  if (tools.empty()) fail("there is no tool named {:?}", name);
  return tools;
}

}  // namespace ingot::replies
