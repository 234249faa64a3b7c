#pragma once

#include <deque>
#include <mutex>
#include <optional>
#include <utility>

#include "text/replies/grammars.h"

namespace ingot::replies {

/// Makes the grammars of calls, and keeps the last few, as an agent offers the same tools at every
/// turn. Threads may share it.
class CallGrammars {
 public:
  using Result = std::pair<std::vector<Tool>, Grammar>;

  /// Both outlive this.
  CallGrammars(const ReplyForm& form, const Tokenizer& tokenizer)
      : form_(form), tokenizer_(tokenizer) {}

  /// Of the JSON list `tools`, those that `name` allows. One whose schema cannot be enforced is
  /// refused if it is strict, and else keeps only its arguments' types, with a warning.
  Result find(const std::string& tools, const std::string& name, const CallChoice& choice);

 private:
  /// Why the tool cannot be held on its own, as far as it asks to be.
  std::optional<std::string> fault_of(const Tool& tool, const CallChoice& choice) const;
  Result make(std::vector<Tool> tools, const CallChoice& choice) const;

  const ReplyForm& form_;
  const Tokenizer& tokenizer_;
  std::mutex mutex_;
  std::deque<std::pair<std::string, Result>> kept_;  // The newest first.
};

}  // namespace ingot::replies
