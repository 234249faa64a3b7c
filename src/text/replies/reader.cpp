#include "text/replies/reader.h"

#include <algorithm>
#include <utility>

#include "text/words.h"

namespace ingot::replies {

using Kind = ReplyEvent::Kind;

Reader::Reader(std::shared_ptr<const ReplyPlan> plan)
    : plan_(std::move(plan)), zone_(plan_->first_zone), part_count_(plan_->has_reasoned ? 1 : 0) {}

std::vector<ReplyEvent> Reader::push(std::string_view text) {
  text_ += text;
  while (advance()) {
  }
  return std::exchange(events_, {});
}

std::vector<ReplyEvent> Reader::finish() {
  is_final_ = true;
  return push({});
}

std::string_view Reader::trigger() const {
  const bool may_call = plan_->form.calls && (plan_->allows_several || !has_called_);
  if (zone_ != Zone::text || !may_call || plan_->is_held) return {};
  return plan_->form.calls->trigger;
}

std::string_view Reader::closing() const {
  if (zone_ == Zone::reasoning) return plan_->form.reasoning_closing;
  if (zone_ != Zone::text || plan_->is_held) return {};
  return plan_->form.text_closing;
}

std::string_view Reader::missing_part(std::string_view mark) const {
  const Cursor at = cursor();
  const size_t size = at.rest.size() - at.find(mark);
  return size > 0 && size < mark.size() ? mark.substr(size) : std::string_view();
}

void Reader::emit(Kind kind, size_t size) {
  if (size > 0)
    events_.push_back({plan_->is_inline ? Kind::text : kind, text_.substr(read_, size)});
  read_ += size;
}

void Reader::skip_to(const Cursor& at) {
  if (plan_->is_inline) emit(Kind::text, offset_of(at) - read_);
  read_ = offset_of(at);
}

bool Reader::enter(Zone zone) {
  zone_ = zone;
  return true;
}

/// `at` is at the closing.
bool Reader::close_part(Cursor at) {
  at.take_bytes(closing().size());
  skip_to(at);
  ++part_count_;
  return enter(Zone::start);
}

/// What lies before `at` stays unread, as it is text unless a call follows.
bool Reader::begin_calls(const Cursor& at) {
  calls_start_ = offset_of(at);
  calls_.emplace(*plan_);
  return enter(Zone::calls);
}

bool Reader::advance() {
  switch (zone_) {
    case Zone::start: return read_start();
    case Zone::reasoning: return read_reasoning();
    case Zone::text: return read_text();
    default: return read_calls();
  }
}

bool Reader::read_start() {
  const ReplyForm& form = plan_->form;
  Cursor at = cursor();
  if (trim_start(at.rest).empty() && !is_final_) return false;
  if (is_final_ && form.needs_opening) {  // It was cut off within a header.
    at.take_bytes(at.rest.size());
    skip_to(at);
    return false;
  }
  const auto take = [&](const std::string& mark) {
    return mark.empty() ? Match::no : at.take(mark);
  };
  Match match = take(form.resumption);
  Zone next = Zone::start;
  if (match == Match::no && (!has_reasoned_ || form.needs_opening)) {
    match = take(form.reasoning_opening);
    next = Zone::reasoning;
  }
  if (match == Match::no) {
    match = at.take_any(form.text_openings);
    next = Zone::text;
  }
  if (match == Match::maybe) return false;
  if (match == Match::yes) {
    skip_to(at);
    return enter(next);
  }
  if (part_count_ > 0) at.rest = trim_start(at.rest);
  skip_to(at);
  if (!form.calls || (!form.calls->trigger.empty() && !plan_->is_held)) return enter(Zone::text);
  match = at.take(form.calls->trigger);
  if (match == Match::maybe) return false;
  return match == Match::yes ? begin_calls(at) : enter(Zone::text);
}

bool Reader::read_reasoning() {
  has_reasoned_ = true;
  Cursor at = cursor();
  if (!has_words_) at.rest = trim_start(at.rest);
  skip_to(at);
  const size_t size = trim_end(at.take_bytes(at.find(closing()))).size();
  has_words_ |= size > 0;
  emit(Kind::reasoning, size);
  if (at.is_at(closing())) return close_part(at);
  if (is_final_) skip_to(at);
  return false;
}

bool Reader::read_text() {
  Cursor at = cursor();
  const std::string_view words = at.take_bytes(std::min(at.find(trigger()), at.find(closing())));
  const bool is_calling = at.is_at(trigger());
  const bool is_closed = at.is_at(closing());
  // White space around calls is theirs.
  const bool may_call = !trigger().empty() && !is_final_ && !is_closed;
  emit(Kind::text, (is_calling || may_call || has_called_ ? trim_end(words) : words).size());
  if (is_closed) return close_part(at);
  at.take_bytes(is_calling ? trigger().size() : 0);
  return is_calling && begin_calls(at);
}

bool Reader::read_calls() {
  Cursor at{std::string_view(text_).substr(std::max(read_, calls_start_)), is_final_};
  const Match match = calls_->read(at, events_);
  if (calls_->has_called()) read_ = offset_of(at);
  if (match == Match::maybe) return false;
  // What a reply's end leaves of a call's marks is no text.
  const bool is_marked = !plan_->form.calls->trigger.empty() || plan_->form.needs_opening;
  if (match == Match::no && is_final_ && is_marked && !plan_->is_inline) {
    read_ = text_.size();
  } else if (!calls_->has_called()) {
    emit(Kind::text, calls_start_ - read_);
  }
  has_called_ |= calls_->has_called();
  is_broken_ |= match == Match::no;
  return enter(Zone::text);
}

std::shared_ptr<const ReplyPlan> open_plan(ReplyForm form) {
  return std::make_shared<ReplyPlan>(
      ReplyPlan{.form = std::move(form), .first_zone = Zone::start, .is_inline = true});
}

void add_to_calls(const ReplyEvent& event, std::vector<ToolCall>& calls) {
  if (event.kind == Kind::call) calls.push_back({event.text});
  if (event.kind == Kind::arguments) calls.back().arguments += event.text;
  if (!event.id.empty()) calls.back().id = event.id;
}

ParsedReply read_whole(ReplyForm form, std::string_view reply) {
  Reader reader(open_plan(std::move(form)));
  ParsedReply result;
  for (const std::vector<ReplyEvent>& events : {reader.push(reply), reader.finish()}) {
    for (const ReplyEvent& event : events) {
      if (event.kind == Kind::text) result.content += event.text;
      add_to_calls(event, result.calls);
    }
  }
  return reader.is_broken() || result.calls.empty() ? ParsedReply{std::string(reply)} : result;
}

}  // namespace ingot::replies
