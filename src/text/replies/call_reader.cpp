#include "text/replies/call_reader.h"

#include <algorithm>
#include <array>
#include <utility>

#include "ingot/error.h"
#include "text/jinja/json.h"
#include "text/words.h"

namespace ingot::replies {
namespace {

using jinja::Value;
using Kind = ReplyEvent::Kind;

// A longer text in tags is no number, boolean or null, and can stream as a string.
constexpr size_t max_word_bytes = 40;

/// Undefined unless all of `text` is one literal.
Value literal_of(std::string_view text, std::string& json) {
  Cursor at{text, true};
  if (LiteralReader().read(at, json) != Match::yes || !trim(at.rest).empty()) return {};
  try {
    return jinja::parse_json(json, "an argument");
  } catch (const Error&) {
    return {};
  }
}

/// A reply may end before the marks that close its last call, or among them.
Match take_ending(Cursor& at, std::string_view mark) {
  Cursor unfinished{at.rest};
  const Match match = unfinished.take(mark);
  if (match == Match::maybe && at.is_final) {
    at.take_bytes(at.rest.size());
    return Match::yes;
  }
  at.rest = unfinished.rest;
  return match;
}

/// A tool whose schema cannot be taken apart may get anything.
jinja::List choices_or_any(const Tool& tool, const std::string& key) {
  try {
    return tool.choices_for(key);
  } catch (const Error&) {
    return Tool().choices_for(key);
  }
}

}  // namespace

Match CallReader::read(Cursor& at, std::vector<ReplyEvent>& events) {
  Match match = Match::yes;
  while (match == Match::yes && step_ != Step::done) match = advance(at);
  if (step_ != Step::object) flush();
  std::ranges::move(std::exchange(events_, {}), std::back_inserter(events));
  return match;
}

void CallReader::flush() {
  if (!json_.empty()) events_.push_back({Kind::arguments, std::exchange(json_, {})});
}

Match CallReader::advance(Cursor& at) {
  const auto then = [&](Match match, Step next) {
    if (match == Match::yes) step_ = next;
    return match;
  };
  switch (step_) {
    case Step::lead: {
      const Match match = read_name(at, form_->leads);
      const bool is_loose = match == Match::no && form_->is_object() && !plan_->is_held;
      return is_loose ? then(Match::yes, Step::object) : match;
    }
    case Step::object: return then(read_objects(at), Step::done);
    case Step::literal:
      return then(literal_.read(at, json_),
                  form_->notation == Notation::tags ? Step::value_end : Step::tail);
    case Step::key: return read_key(at);
    case Step::value: return then(read_value(at), Step::key);
    case Step::value_end: return then(at.take(form_->value_closing), Step::key);
    case Step::tail: return then(read_tail(at), Step::joint);
    default: return read_joint(at);
  }
}

bool CallReader::is_offered(const std::string& name) const {
  return plan_->tools.empty() || std::ranges::count(plan_->tools, name, &Tool::name) > 0;
}

void CallReader::begin_call(const Tool& tool, std::string id) {
  flush();
  events_.push_back({Kind::call, tool.name, std::move(id)});
  has_called_ = true;
  tool_ = tool;
  has_members_ = false;
  literal_ = LiteralReader(form_->value_opening);
  step_ = form_->notation == Notation::tags ? Step::key : Step::literal;
  if (step_ == Step::key) json_ = "{";
}

Match CallReader::read_name(Cursor& at, std::span<const std::string> leads) {
  Cursor named = at;
  if (const Match match = named.take_any(leads); match != Match::yes) return match;
  named.rest = trim_start(named.rest);
  if (named.rest.empty()) return at.wait();
  const Tool written{std::string(named.rest.substr(0, name_size(named.rest)))};
  if (plan_->tools.empty() && written.name.empty()) return Match::no;
  for (const Tool& tool : plan_->tools.empty() ? std::span(&written, 1) : std::span(plan_->tools)) {
    Cursor next = named;
    std::string id;
    Match match = next.take_exactly(tool.name);
    if (match == Match::yes && next.rest.empty()) match = at.wait();
    const bool goes_on = trim(form_->middles[0]).empty() && name_size(next.rest) > 0;
    if (match == Match::yes) match = goes_on ? Match::no : next.take_any(form_->middles, &id);
    if (match == Match::yes && form_->notation != Notation::tags) {
      match = Cursor(next).take(form_->notation == Notation::python ? "(" : "{");
    }
    if (match == Match::no) continue;
    if (match == Match::maybe) return match;
    at = next;
    begin_call(tool, std::move(id));
    return match;
  }
  return Match::no;
}

/// Members in another order, or under the other name for arguments, can only be given when whole.
Match CallReader::read_objects(Cursor& at) {
  Cursor next{at.rest.substr(object_bytes_), at.is_final};
  if (object_bytes_ == 0) {
    if (next.take(python_tag) == Match::maybe) return Match::maybe;
    if (const Match match = Cursor(next).take_any(std::array<std::string, 2>{"{", "["});
        match != Match::yes) {
      return match;
    }
  }
  Match match = literal_.read(next, json_);
  object_bytes_ = at.rest.size() - next.rest.size();
  if (match != Match::yes) return match;
  const std::string marks = form_->tail + form_->closing;
  match = take_ending(next, marks.substr(std::min(marks.find_first_not_of("}] \n"), marks.size())));
  if (match != Match::yes) return match;

  std::string json;
  const Value whole = literal_of(json_, json);
  std::vector<ReplyEvent> calls;
  for (const Value& call :
       whole.is_list() && whole.is_true() ? whole.list() : jinja::List(1, whole)) {
    const Value& arguments = call["arguments"].is_dict() ? call["arguments"] : call["parameters"];
    if (!call["name"].is_string() || !is_offered(call["name"].string()) || !arguments.is_dict())
      return Match::no;
    if (!calls.empty() && !plan_->allows_several) break;
    calls.push_back(
        {Kind::call, call["name"].string(), call["id"].is_string() ? call["id"].string() : ""});
    calls.push_back({Kind::arguments, jinja::to_json(arguments)});
  }
  events_ = std::move(calls);
  json_.clear();
  has_called_ = true;
  at = next;
  return Match::yes;
}

Match CallReader::read_key(Cursor& at) {
  Cursor next = at;
  Match match = next.take(form_->key_opening);
  if (match == Match::no) {
    json_ += '}';
    step_ = Step::tail;
    return Match::yes;
  }
  if (match == Match::maybe) return match;
  const std::string_view opening = form_->value_opening;
  const std::string key(trim(next.take_bytes(next.find(trim_start(opening).substr(0, 1)))));
  if (match = next.take(opening); match != Match::yes) return match;
  if (next.take_exactly(opening.substr(trim_end(opening).size())) == Match::maybe)
    return Match::maybe;
  at = next;
  json_ += std::exchange(has_members_, true) ? ", \"" : "\"";
  append_escaped(json_, key);
  json_ += "\": ";

  other_types_.clear();
  for (const Value& choice : choices_or_any(tool_, key))
    other_types_.emplace_back(simple_type(choice));
  step_ = std::erase(other_types_, "string") > 0 ? Step::value : Step::literal;
  literal_ = LiteralReader();
  in_string_ = false;
  return Match::yes;
}

Match CallReader::read_value(Cursor& at) {
  const std::string_view closing = form_->value_closing;
  const std::string_view mark = trim_start(closing);
  const std::string_view padding = closing.substr(0, closing.size() - mark.size());
  Cursor next = at;
  std::string_view text = next.take_bytes(next.find(mark));
  const bool is_whole = next.is_at(mark);
  if (text.ends_with(padding)) text.remove_suffix(padding.size());

  const auto may_be = [&](std::string_view type) {
    return std::ranges::any_of(other_types_, [&](const std::string& it) {
      return it.empty() || it == type || (it == "number" && type == "integer");
    });
  };
  const bool may_be_literal = (!other_types_.empty() && text.size() <= max_word_bytes) ||
                              (text.starts_with('[') && may_be("array")) ||
                              (text.starts_with('{') && may_be("object"));
  if (!in_string_ && may_be_literal && !is_whole && !at.is_final) return Match::maybe;
  std::string json;
  const Value literal =
      !in_string_ && may_be_literal && is_whole ? literal_of(text, json) : Value();
  if (!literal.is_undefined() && may_be(type_of(literal))) {
    json_ += json;
  } else {
    if (!std::exchange(in_string_, true)) json_ += '"';
    append_escaped(json_, at.take_bytes(text.size()));
    if (!is_whole) return at.wait();
    json_ += '"';
  }
  next.take_bytes(mark.size());
  at = next;
  return Match::yes;
}

Match CallReader::read_tail(Cursor& at) {
  if (form_->is_object()) {
    std::string id;
    if (at.take(late_id, &id) == Match::maybe) return Match::maybe;
    flush();
    if (!id.empty()) events_.push_back({Kind::arguments, "", id});
  }
  return take_ending(at, form_->tail);
}

Match CallReader::read_joint(Cursor& at) {
  if (form_->joint && plan_->allows_several) {
    if (const Match match = read_name(at, {&*form_->joint, 1}); match != Match::no) return match;
  }
  const Match match = take_ending(at, form_->closing);
  if (match == Match::yes) step_ = Step::done;
  return match;
}

}  // namespace ingot::replies
