#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "ingot/chat.h"
#include "text/jinja/value.h"

// How a model marks the parts of a reply. The reader and the grammars both follow these.

namespace ingot::replies {

/// How a call's arguments are written.
enum class Notation : uint8_t {
  json,       ///< {"city": "Oslo", "days": 2}
  python,     ///< (city='Oslo', days=2)
  bare_keys,  ///< {city:<|"|>Oslo<|"|>,days:2}
  tags,       ///< Each between marks. A string is as it is, and anything else is JSON.
};

/// Calls are `trigger lead CALL (joint CALL)* closing`, and each is `NAME middle ARGUMENTS tail`.
/// Of several spellings of one mark, the first is the template's own.
struct CallForm {
  /// Whether a call is a JSON object with the name among its members.
  bool is_object() const { return leads[0].ends_with(R"("name": ")"); }

  std::string trigger;  ///< Without one, calls can only start the answer.
  std::vector<std::string> leads;
  std::vector<std::string> middles;
  std::string tail;
  std::optional<std::string> joint;  ///< Absent if there can be only one call.
  std::string closing;
  std::string end_of_turn;   ///< Empty unless calls have their own.
  bool has_late_id = false;  ///< `late_id` may follow the arguments.

  Notation notation = Notation::json;
  std::string key_opening;    ///< Of tags.
  std::string value_opening;  ///< Of tags, and the quote of bare keys.
  std::string value_closing;
};

constexpr std::string_view late_id = R"(, "id": "example01")";
/// Llama 3 may put this before a bare call, although its template does not.
constexpr std::string_view python_tag = "<|python_tag|>";

/// A reply is its reasoning, then its text, then its calls.
struct ReplyForm {
  std::string reasoning_opening;
  std::string reasoning_closing;
  std::vector<std::string> text_openings;
  std::string text_closing;
  std::string resumption;      ///< May follow a closing.
  bool needs_opening = false;  ///< No text stands outside one.
  std::optional<CallForm> calls;
};

/// Renders example calls through the template, and studies the text.
ReplyForm learn_form(const ChatTemplate& chat_template);

/// The commonest form, for a model that has none.
CallForm tagged_json_form();

/// A value as it stands among arguments.
std::string spell(const CallForm& form, const jinja::Value& value);
/// What a model would write. `calls` has one or more, in the form that templates take.
std::string write_calls(const CallForm& form, const jinja::List& calls);

}  // namespace ingot::replies
