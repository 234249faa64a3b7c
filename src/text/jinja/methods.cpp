#include <algorithm>
#include <array>
#include <span>
#include <unordered_set>
#include <utility>

#include "core/error.h"
#include "os/environment.h"
#include "text/jinja/builtins.h"
#include "text/unicode.h"
#include "text/utf8.h"
#include "text/words.h"

namespace ingot::jinja {
namespace {

using Method = Value (*)(const Value& self, const Arguments& arguments);

constexpr size_t none = std::string::npos;
constexpr int64_t max_range = 100'000;  // As in Jinja's sandbox.

/// Python counts the four separator controls too.
bool is_python_space(char32_t letter) {
  return is_white_space(letter) || (letter >= 0x1C && letter <= 0x1F);
}

template <bool left, bool right>
Value strip(const Value& self, const Arguments& arguments) {
  const Value chosen = arguments.get(0, "chars");
  const std::u32string listed = to_code_points(chosen.is_absent() ? "" : chosen.string());
  const std::unordered_set<char32_t> letters(listed.begin(), listed.end());
  const auto strips = [&](std::string_view rest) {
    if (rest.empty()) return false;
    const char32_t letter = first_character(rest).code_point;
    return chosen.is_absent() ? is_python_space(letter) : letters.contains(letter);
  };
  std::string_view text = self.string();
  while (left && strips(text)) text.remove_prefix(first_character(text).size_bytes);
  while (right && strips(last_character(text))) text.remove_suffix(last_character(text).size());
  return text;
}

template <bool at_start>
Value has_end(const Value& self, const Arguments& arguments) {
  if (arguments.positional.size() != 1) fail("startswith and endswith take one argument");
  const Value& ends = arguments.positional[0];
  return std::ranges::any_of(ends.is_list() ? ends.list() : arguments.positional,
                             [&](const Value& end) {
                               return at_start ? self.string().starts_with(end.string())
                                               : self.string().ends_with(end.string());
                             });
}

/// A negative `count` sets no limit on the cuts.
List split_at(std::string_view text, const Value& separator, int64_t count) {
  List parts;
  const auto add = [&](std::string_view part) {
    require_size(parts.size() * sizeof(Value));
    parts.emplace_back(part);
  };
  if (separator.is_absent()) {
    for (text = trim_start(text); !text.empty(); --count) {
      size_t end = count == 0 ? text.size() : 1;
      while (end < text.size() && !white_space_begins(text, end)) ++end;
      add(text.substr(0, end));
      text = trim_start(text.substr(end));
    }
    return parts;
  }
  if (separator.string().empty()) fail("the separator is empty");
  for (size_t end = 0; count-- != 0 && (end = find_text(text, separator.string())) != none;) {
    add(text.substr(0, end));
    text.remove_prefix(end + separator.string().size());
  }
  add(text);
  return parts;
}

int64_t cut_limit(const Value& count) { return std::max<int64_t>(count.integer(), -1); }

Value split(const Value& self, const Arguments& arguments) {
  return split_at(self.string(), arguments.get(0, "sep"),
                  cut_limit(arguments.get(1, "maxsplit", -1)));
}

Value split_from_right(const Value& self, const Arguments& arguments) {
  const auto reversed = [](const Value& value) {
    return value.is_absent() ? value : get_slice(value, nullptr, nullptr, -1);
  };
  List parts = split_at(reversed(self).string(), reversed(arguments.get(0, "sep")),
                        cut_limit(arguments.get(1, "maxsplit", -1)));
  for (Value& part : parts) part = reversed(part);
  return reversed(parts);
}

Value split_lines(const Value& self, const Arguments&) {
  List lines =
      split_at(replace_all(replace_all(self.string(), "\r\n", "\n"), "\r", "\n"), "\n", -1);
  if (!lines.back().is_true()) lines.pop_back();
  return lines;
}

Value join(const Value& self, const Arguments& arguments) {
  std::string text;
  const List parts = arguments.get(0).items();
  for (const Value& part : parts) {
    if (&part != parts.data()) append(text, self.string());
    append(text, part.string());
  }
  return text;
}

Value replace(const Value& self, const Arguments& arguments) {
  const Value count = arguments.get(2, "count");
  const List parts = split_at(self.string(), arguments.get(0, "old").string(),
                              count.is_absent() ? -1 : cut_limit(count));
  return join(arguments.get(1, "new"), {List(1, parts)});
}

Value find(const Value& self, const Arguments& arguments) {
  if (arguments.positional.size() != 1) fail("find takes one argument");
  const size_t found = find_text(self.string(), arguments.get(0).string());
  return found == none ? Value(-1) : Value(Value(self.string().substr(0, found)).length());
}

std::string capitalized(std::string_view text) {
  const size_t first = text.empty() ? 0 : first_character(text).size_bytes;
  return to_upper_case(text.substr(0, first)) + to_lower_case(text.substr(first));
}

Value title(const Value& self, const Arguments&) {
  std::string text;
  bool in_word = false;
  for (const char32_t letter : to_code_points(self.string())) {
    const std::string lower = to_lower_case(to_utf8(letter));
    const std::string upper = to_upper_case(to_utf8(letter));
    text += std::exchange(in_word, lower != upper) ? lower : upper;
  }
  return text;
}

/// For {}, {0} and {name}.
Value format(const Value& self, const Arguments& arguments) {
  std::string text;
  std::string_view rest = self.string();
  for (size_t used = 0, mark = 0; (mark = rest.find_first_of("{}")) != none;) {
    const bool is_doubled = rest.substr(mark + 1).starts_with(rest[mark]);
    text += rest.substr(0, is_doubled ? mark + 1 : mark);
    const size_t end = is_doubled ? mark + 1 : rest.find('}', mark + 1);
    if (end == none) fail("a format has a stray brace");
    if (!is_doubled) {
      const std::string_view field = rest.substr(mark + 1, end - mark - 1);
      const bool is_place = field.size() == 1 && field[0] >= '0' && field[0] <= '9';
      const Value value = arguments.get(field.empty() ? used++
                                        : is_place    ? field[0] - '0'
                                                      : none,
                                        field);
      if (value.is_undefined()) fail("cannot fill {{{}}} in a format", field);
      append(text, value.to_string());
    }
    rest.remove_prefix(end + 1);
  }
  return text.append(rest);
}

constexpr auto string_methods = std::to_array<std::pair<std::string_view, Method>>({
    {"strip", strip<true, true>},
    {"lstrip", strip<true, false>},
    {"rstrip", strip<false, true>},
    {"startswith", has_end<true>},
    {"endswith", has_end<false>},
    {"split", split},
    {"rsplit", split_from_right},
    {"splitlines", split_lines},
    {"join", join},
    {"replace", replace},
    {"find", find},
    {"format", format},
    {"title", title},
    {"count",
     [](const Value& self, const Arguments& arguments) -> Value {
       return split_at(self.string(), arguments.get(0).string(), -1).size() - 1;
     }},
    {"lower",
     [](const Value& self, const Arguments&) -> Value { return to_lower_case(self.string()); }},
    {"upper",
     [](const Value& self, const Arguments&) -> Value { return to_upper_case(self.string()); }},
    {"capitalize",
     [](const Value& self, const Arguments&) -> Value { return capitalized(self.string()); }},
});

/// Markup escapes the texts that go into it, and what comes of it is markup.
Value call_on_markup(const std::pair<std::string_view, Method>& method, const Value& self,
                     Arguments arguments) {
  const auto each = [](const Value& value, const auto& change) -> Value {
    if (!value.is_list()) return value.is_string() ? change(value) : value;
    List items = value.list();
    for (Value& item : items) item = item.is_string() ? change(item) : item;
    return items;
  };
  const auto& [name, body] = method;
  if (name == "join" || name == "format" || name == "replace") {
    for (size_t i = name == "replace" ? 1 : 0; i < arguments.positional.size(); ++i)
      arguments.positional[i] = each(arguments.positional[i], escape_html);
    for (const auto& [key, value] : Dict(arguments.named))
      arguments.named.set(key, each(value, escape_html));
  }
  return each(body(self, arguments),
              [](const Value& text) { return Value::markup(text.string()); });
}

template <bool keys, bool values>
Value view(const Value& self, const Arguments&) {
  List items;
  for (const auto& [key, value] : self.dict())
    items.push_back(keys && values ? Value::tuple({key, value}) : keys ? key : value);
  return items;
}

Value get(const Value& self, const Arguments& arguments) {
  const Value* found = self.dict().find(arguments.get(0));
  return found != nullptr ? *found : arguments.get(1, {}, nullptr);
}

constexpr auto dict_methods =
    std::to_array<std::pair<std::string_view, Method>>({{"items", view<true, true>},
                                                        {"keys", view<true, false>},
                                                        {"values", view<false, true>},
                                                        {"get", get}});

Value range(const Arguments& arguments) {
  const auto bound = [&](size_t place, const Value& fallback = {}) {
    return std::clamp<int64_t>(arguments.get(place, {}, fallback).integer(), INT64_MIN / 4,
                               INT64_MAX / 4);
  };
  const bool has_start = arguments.positional.size() > 1;
  const int64_t stop = bound(has_start ? 1 : 0);
  const int64_t step = bound(2, 1);
  if (step == 0) fail("a range's step is zero");
  List numbers;
  for (int64_t number = has_start ? bound(0) : 0; step > 0 ? number < stop : number > stop;
       number += step) {
    if (numbers.size() == max_range) fail("a range has more than {} numbers", max_range);
    numbers.emplace_back(number);
  }
  return numbers;
}

Dict gather_members(const Arguments& arguments) {
  Dict members;
  const Value first = arguments.get(0);
  if (first.is_dict()) members = first.dict();
  for (const Value& pair : first.is_dict() ? List() : first.items())
    members.set(get_item(pair, 0), get_item(pair, 1));
  for (const auto& [key, value] : arguments.named) members.set(key, value);
  return members;
}

}  // namespace

Value get_attribute(const Value& object, std::string_view name) {
  std::span<const std::pair<std::string_view, Method>> methods;
  if (object.is_string()) methods = string_methods;
  if (object.is_dict()) methods = dict_methods;
  for (const auto& entry : methods) {
    if (entry.first != name) continue;
    if (object.is_markup())
      return Value::function(std::bind_front(call_on_markup, entry, object), object);
    return Value::function(std::bind_front(entry.second, object), object);
  }
  return object[name];
}

Dict global_functions(std::time_t now) {
  const auto format_time = [now](const Arguments& arguments) -> Value {
    const std::tm time = os::local_time(now);
    const Value pattern = arguments.get(0, "format");
    std::array<char, 1024> text{};
    const std::string result(
        text.data(), std::strftime(text.data(), text.size(), pattern.string().c_str(), &time));
    require_utf8(result, "the time");
    return result;
  };
  const auto raise = [](const Arguments& arguments) -> Value {
    fail("{:.1000}", arguments.get(0, "message").to_string());
  };
  return {{"range", Value::function(range)},
          {"dict", Value::function(gather_members)},
          {"namespace", Value::function([](const Arguments& arguments) {
             return Value::make_namespace(gather_members(arguments));
           })},
          {"raise_exception", Value::function(raise)},
          {"strftime_now", Value::function(format_time)}};
}

}  // namespace ingot::jinja
