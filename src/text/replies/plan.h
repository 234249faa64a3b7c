#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "ingot/grammar.h"
#include "text/replies/form.h"
#include "text/replies/tools.h"

namespace ingot {

/// What one reply may hold. The default is plain text.
struct ReplyPlan {
  enum class Zone : uint8_t {
    start,  ///< Of a part whose kind is not known yet.
    reasoning,
    text,
    calls,
  };

  // For the reader:
  replies::ReplyForm form;           ///< Without its calls if there may be none.
  std::vector<replies::Tool> tools;  ///< If empty, any name will do.
  Zone first_zone = Zone::text;
  bool has_reasoned = false;  ///< The prompt has closed the reasoning.
  bool allows_several = true;
  bool is_inline = false;  ///< The reasoning and its marks are given as text.
  bool is_held = false;    ///< The answer is a call or a grammar's text, and never both.

  // For the guide:
  std::optional<int64_t> reasoning_budget;
  std::optional<Grammar> reasoning_opening;
  std::optional<Grammar> reasoning_closing;
  std::optional<Grammar> text_opening;
  /// What follows the trigger, unless the answer is held: then it has that too.
  std::optional<Grammar> calls;
};

}  // namespace ingot
