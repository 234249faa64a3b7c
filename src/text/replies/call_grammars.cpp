#include "text/replies/call_grammars.h"

#include <algorithm>

#include "core/error.h"
#include "core/terminal.h"
#include "text/grammar/schema.h"
#include "text/jinja/json.h"

namespace ingot::replies {
namespace {

constexpr size_t max_kept = 4;

void check_enforced(const Tool& tool) {
  const Grammar whole = Grammar::from_json_schema(jinja::to_json(tool.parameters));
  if (whole.unenforced().empty()) return;
  if (tool.is_strict && !grammar::suits_strict(whole.unenforced()))
    throw Error(grammar::describe(whole.unenforced()));
  warn("for the tool {:?}, {}", tool.name.substr(0, 80), grammar::describe(whole.unenforced()));
}

}  // namespace

CallGrammars::Result CallGrammars::make(std::vector<Tool> tools, const CallChoice& choice) const {
  for (Tool& tool : tools) {
    // On its own, so that the error can name it, and so that one that nothing matches is found.
    try {
      check_enforced(tool);
      call_grammar(form_, {&tool, 1}, tokenizer_, choice);
    } catch (const Error& error) {
      const std::string name = tool.name.substr(0, 80);
      if (tool.is_strict) fail("the tool {:?} is strict, but {}", name, error.what());
      warn("calls to {:?} are held only to their arguments' types: {}", name, error.what());
      tool = tool.loosened();
    }
  }
  Grammar grammar = call_grammar(form_, tools, tokenizer_, choice);
  return {std::move(tools), std::move(grammar)};
}

CallGrammars::Result CallGrammars::find(const std::string& tools, const std::string& name,
                                        const CallChoice& choice) {
  std::string key =
      fmt::format("{} {} {:?} {}", choice.allows_several, choice.has_trigger, name, tools);
  {
    const std::scoped_lock lock(mutex_);
    for (const auto& [its_key, result] : kept_) {
      if (its_key == key) return result;
    }
  }
  Result result = make(chosen_tools(read_tools(tools), name), choice);
  const std::scoped_lock lock(mutex_);
  if (kept_.size() == max_kept) kept_.pop_back();
  return kept_.emplace_front(std::move(key), std::move(result)).second;
}

}  // namespace ingot::replies
