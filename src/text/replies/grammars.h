#pragma once

#include <span>

#include "ingot/grammar.h"
#include "text/replies/form.h"
#include "text/replies/tools.h"

// The grammars of a ReplyPlan.

namespace ingot::replies {

struct CallChoice {
  bool allows_several = true;
  bool has_trigger = true;  ///< Otherwise the grammar is of what follows that.
};

/// Allows only calls to `tools`, with arguments that are valid apart from what is `unenforced`.
Grammar call_grammar(const ReplyForm& form, std::span<const Tool> tools, const Tokenizer& tokenizer,
                     const CallChoice& choice,
                     std::vector<UnenforcedKeyword>* unenforced = nullptr);

/// One of the marks, and then anything.
Grammar opening_grammar(const ReplyForm& form, std::span<const std::string> marks,
                        const Tokenizer& tokenizer);

Grammar exact_grammar(std::string_view mark, const Tokenizer& tokenizer);

/// Those that `name` allows: all, if it is empty.
std::vector<Tool> chosen_tools(std::vector<Tool> tools, const std::string& name);

}  // namespace ingot::replies
