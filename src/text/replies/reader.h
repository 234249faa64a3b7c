#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "ingot/tool_calls.h"
#include "text/replies/call_reader.h"
#include "text/replies/plan.h"

namespace ingot::replies {

using Zone = ReplyPlan::Zone;

/// Turns a reply into reasoning, text and calls while it is being written. Joined up, the events
/// are the same however the reply was cut into pieces.
class Reader {
 public:
  explicit Reader(std::shared_ptr<const ReplyPlan> plan);

  /// Returns what is now certain.
  std::vector<ReplyEvent> push(std::string_view text);
  /// Returns what was held back.
  std::vector<ReplyEvent> finish();

  const ReplyPlan& plan() const { return *plan_; }
  Zone zone() const { return zone_; }
  /// How many parts have been closed.
  int part_count() const { return part_count_; }
  bool has_called() const { return has_called_ || (calls_ && calls_->has_called()); }
  /// Whether a call was malformed or unfinished.
  bool is_broken() const { return is_broken_; }

  /// The marks that would end the reasoning or the text. Either may be empty.
  std::string_view trigger() const;
  std::string_view closing() const;
  /// What is missing of `mark`, if the text ends with its beginning.
  std::string_view missing_part(std::string_view mark) const;
  /// Among calls: all since their trigger.
  std::string_view after_trigger() const { return std::string_view(text_).substr(calls_start_); }

 private:
  /// Each returns whether there may be more to read.
  bool advance();
  bool read_start();
  bool read_reasoning();
  bool read_text();
  bool read_calls();

  Cursor cursor() const { return {std::string_view(text_).substr(read_), is_final_}; }
  size_t offset_of(const Cursor& at) const { return text_.size() - at.rest.size(); }
  /// Gives out the next bytes.
  void emit(ReplyEvent::Kind kind, size_t size);
  /// Leaves out the marks and white space before `at`.
  void skip_to(const Cursor& at);
  bool enter(Zone zone);
  bool close_part(Cursor at);
  bool begin_calls(const Cursor& at);

  std::shared_ptr<const ReplyPlan> plan_;
  std::string text_;
  size_t read_ = 0;
  bool is_final_ = false;
  std::vector<ReplyEvent> events_;

  Zone zone_;
  int part_count_;
  bool has_reasoned_ = false;
  bool has_words_ = false;  // In the reasoning.
  bool has_called_ = false;
  bool is_broken_ = false;
  std::optional<CallReader> calls_;
  size_t calls_start_ = 0;
};

/// For whole replies in `form`, where any tool may be called and reasoning stays in the text.
std::shared_ptr<const ReplyPlan> open_plan(ReplyForm form);

/// Adds what an event says of calls.
void add_to_calls(const ReplyEvent& event, std::vector<ToolCall>& calls);

/// A reply with a malformed or unfinished call is all content.
ParsedReply read_whole(ReplyForm form, std::string_view reply);

}  // namespace ingot::replies
