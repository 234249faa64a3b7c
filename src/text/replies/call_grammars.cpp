#include "text/replies/call_grammars.h"

#include <algorithm>

#include "core/error.h"
#include "core/terminal.h"
#include "text/grammar/schema.h"
#include "text/jinja/json.h"

namespace ingot::replies {
namespace {

constexpr size_t max_kept = 4;

}  // namespace

std::optional<std::string> CallGrammars::fault_of(const Tool& tool,
                                                  const CallChoice& choice) const {
  try {
    std::vector<UnenforcedKeyword> unenforced;
    call_grammar(form_, {&tool, 1}, tokenizer_, choice, &unenforced);
    if (!tool.is_strict || grammar::suits_strict(unenforced)) return std::nullopt;
    return grammar::describe(unenforced);
  } catch (const Error& error) {
    return error.what();
  }
}

// All are compiled together first, as that is quickest and nearly always enough.
CallGrammars::Result CallGrammars::make(std::vector<Tool> tools, const CallChoice& choice) const {
  const auto compile = [&](bool is_strict) -> std::optional<Grammar> {
    std::vector<UnenforcedKeyword> unenforced;
    try {
      Grammar whole = call_grammar(form_, tools, tokenizer_, choice, &unenforced);
      if (unenforced.empty()) return whole;
      if (is_strict && !grammar::suits_strict(unenforced)) return std::nullopt;
      warn("in calls to tools, {}", grammar::describe(unenforced));
      return whole;
    } catch (const Error&) {
      return std::nullopt;
    }
  };
  if (auto whole = compile(std::ranges::any_of(tools, &Tool::is_strict))) return {tools, *whole};
  for (Tool& tool : tools) {
    const std::optional<std::string> fault = fault_of(tool, choice);
    if (!fault) continue;
    const std::string name = tool.name.substr(0, 80);
    if (tool.is_strict) fail("the tool {:?} is strict, but {}", name, *fault);
    warn("calls to {:?} are held only to their arguments' types: {}", name, *fault);
    tool = tool.loosened();
  }
  if (auto whole = compile(false)) return {tools, *whole};
  warn(
      "the tools' schemas are too large together, so calls are held only to their arguments' "
      "types");
  for (Tool& tool : tools) tool = tool.is_strict ? tool : tool.loosened();
  return {tools, call_grammar(form_, tools, tokenizer_, choice)};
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
