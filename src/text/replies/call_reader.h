#pragma once

#include <vector>

#include "text/replies/literal_reader.h"
#include "text/replies/plan.h"

namespace ingot::replies {

/// Reads calls, from just after their trigger.
class CallReader {
 public:
  /// `plan` has calls, and outlives this.
  explicit CallReader(const ReplyPlan& plan) : plan_(&plan), form_(&*plan.form.calls) {}

  /// Gives `yes` after the last. It takes nothing until it has seen the name of an offered tool.
  Match read(Cursor& at, std::vector<ReplyEvent>& events);

  bool has_called() const { return has_called_; }

 private:
  enum class Step : uint8_t { lead, object, literal, key, value, value_end, tail, joint, done };

  Match advance(Cursor& at);
  Match read_name(Cursor& at, std::span<const std::string> leads);
  Match read_objects(Cursor& at);
  Match read_key(Cursor& at);
  Match read_value(Cursor& at);
  Match read_tail(Cursor& at);
  Match read_joint(Cursor& at);
  bool is_offered(const std::string& name) const;
  void begin_call(const Tool& tool, std::string id);
  void flush();

  const ReplyPlan* plan_;
  const CallForm* form_;
  Step step_ = Step::lead;
  bool has_called_ = false;
  std::vector<ReplyEvent> events_;
  std::string json_;  // That has not been given out.
  LiteralReader literal_;
  size_t object_bytes_ = 0;  // That `literal_` has read of calls in an unusual order.

  // Of arguments in tags:
  Tool tool_;
  bool has_members_ = false;
  bool in_string_ = false;
  std::vector<std::string> other_types_;  // That the value may have besides a string.
};

}  // namespace ingot::replies
