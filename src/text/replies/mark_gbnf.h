#pragma once

#include <span>
#include <string>
#include <string_view>

#include "ingot/tokenizer.h"

// GBNF for a form's marks, and for the bare strings between them.

namespace ingot::replies {

/// The rules that these functions' results use.
constexpr std::string_view mark_rules = R"(
call-gap ::= " " | "\n"{0,2} | "\n" [ \t]{1,8}
)";

/// A tag that has a token of its own is named by id.
std::string exact_gbnf(std::string_view text, const Tokenizer& tokenizer);
/// The same, with some freedom in its white space, and any call's id for `any_id`.
std::string mark_gbnf(std::string_view mark, const Tokenizer& tokenizer);
std::string any_mark_gbnf(std::span<const std::string> marks, const Tokenizer& tokenizer);

/// Rules for text without `mark`, of so many characters. A negative `most` sets no limit. The first
/// rule is `name`, which starts the names of the others.
std::string bare_text_rules(const std::string& name, std::string_view mark, int64_t least,
                            int64_t most);

/// The same for what the JSON strings that `rule` matches stand for. They lack the mark's first
/// character, unless they name just that.
std::string unquoted_rules(const std::string& rule, const std::string& rules,
                           const std::string& name, std::string_view mark);

std::string count_gbnf(int64_t least, int64_t most);

}  // namespace ingot::replies
