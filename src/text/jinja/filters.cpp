#include <algorithm>
#include <array>
#include <cmath>
#include <cstdlib>

#include "core/error.h"
#include "text/jinja/builtins.h"
#include "text/jinja/json.h"
#include "text/unicode.h"
#include "text/words.h"

namespace ingot::jinja {
namespace {

Value call_method(const Value& object, std::string_view name, const Arguments& arguments = {}) {
  return get_attribute(object, name).call(arguments);
}

Arguments without_first(Arguments arguments, size_t count) {
  List& values = arguments.positional;
  values.erase(values.begin(), values.begin() + std::min(count, values.size()));
  return arguments;
}

/// `path` is absent, an index, or names joined by dots.
Value follow(Value item, const Value& path) {
  if (!path.is_string()) return path.is_absent() ? item : get_item(item, path);
  for (const Value& key : call_method(path, "split", {{"."}}).items()) item = get_item(item, key);
  return item;
}

/// A width in spaces, or the text itself.
std::string indentation(const Value& width) {
  return (width.is_string() ? width : apply_operator("*", " ", width)).string();
}

Value to_json_filter(const Value& subject, const Arguments& arguments) {
  JsonStyle style = {.ensure_ascii = arguments.get(0, "ensure_ascii").is_true(),
                     .sort_keys = arguments.get(3, "sort_keys").is_true()};
  if (const Value indent = arguments.get(1, "indent"); !indent.is_absent()) {
    style.indent = indentation(indent);
    style.item_separator = ",";
  }
  if (const Value separators = arguments.get(2, "separators"); !separators.is_absent()) {
    style.item_separator = get_item(separators, 0).string();
    style.key_separator = get_item(separators, 1).string();
  }
  return to_json(subject, style);
}

Value indent(const Value& subject, const Arguments& arguments) {
  const std::string margin = indentation(arguments.get(0, "width", 4));
  const List lines = call_method(subject.string() + "\n", "splitlines").list();
  std::string text = arguments.get(1, "first").is_true() ? margin : "";
  for (const Value& line : lines) {
    if (&line != lines.data()) {
      text += '\n';
      if (line.is_true() || arguments.get(2, "blank").is_true()) append(text, margin);
    }
    append(text, line.string());
  }
  return text;
}

/// Unlike the method, it starts words only after spaces, dashes and brackets.
Value title(const Value& subject) {
  std::string text;
  bool starts_word = true;
  for (const Value& letter : Value(subject.to_string()).items()) {
    text += starts_word ? to_upper_case(letter.string()) : to_lower_case(letter.string());
    starts_word = trim(letter.string()).empty() || letter.string().find_first_of("-({[<") == 0;
  }
  return text;
}

Value to_number(const Value& subject, bool is_whole, const Value& fallback) {
  if (subject.is_integer() && is_whole) return subject.integer();
  double number = subject.is_number() ? subject.number() : 0;
  if (!subject.is_number()) {
    const std::string digits(subject.is_string() ? trim(subject.string()) : "");
    char* end = nullptr;
    number = std::strtod(digits.c_str(), &end);
    if (digits.empty() || *end != '\0') return fallback;
  }
  if (!is_whole) return number;
  return std::abs(number) < 0x1p63 ? Value(static_cast<int64_t>(number)) : fallback;
}

Value select(std::string_view name, const Value& subject, const Arguments& arguments) {
  const bool by_attribute = name.ends_with("attr");
  const Value path = by_attribute ? arguments.get(0) : Value();
  const Value test = arguments.get(by_attribute ? 1 : 0);
  const Arguments rest = without_first(arguments, by_attribute ? 2 : 1);
  List items = subject.is_true() ? subject.items() : List();
  std::erase_if(items, [&](const Value& item) {
    const Value value = follow(item, path);
    return (test.is_undefined() ? value.is_true() : apply_test(test.string(), value, rest)) ==
           name.starts_with("reject");
  });
  return items;
}

Value map(const Value& subject, const Arguments& arguments) {
  const Value filter = arguments.get(0);
  if (filter.is_string() && maps_items(filter.string()))
    fail("map cannot apply {}", filter.string());
  const Arguments rest = without_first(arguments, 1);
  List items = subject.is_true() ? subject.items() : List();
  size_t size_bytes = 0;
  for (Value& item : items) {
    item = filter.is_undefined() ? follow(item, arguments.get(0, "attribute"))
                                 : apply_filter(filter.string(), item, rest);
    if (item.is_undefined() && filter.is_undefined()) item = arguments.get(0, "default");
    require_size(size_bytes += item.size_bytes());
  }
  return items;
}

struct Ordering {
  Value path;
  bool case_sensitive = false;
  bool reverse = false;

  Value key(const Value& item) const {
    const Value value = follow(item, path);
    return value.is_string() && !case_sensitive ? to_lower_case(value.string()) : value;
  }
};

List sorted(List items, const Ordering& ordering) {
  std::vector<std::pair<Value, Value>> keyed;
  for (const Value& item : items) keyed.emplace_back(ordering.key(item), item);
  std::ranges::stable_sort(keyed, [&](const auto& a, const auto& b) {
    return ordering.reverse ? a.first.compare(b.first) > 0 : a.first.compare(b.first) < 0;
  });
  for (size_t place = 0; place < items.size(); ++place) items[place] = keyed[place].second;
  return items;
}

Value apply_to_items(std::string_view name, const Value& subject, const Arguments& arguments) {
  const auto flag = [&](size_t place, std::string_view key) {
    return arguments.get(place, key).is_true();
  };
  if (name == "map") return map(subject, arguments);
  if (name.starts_with("select") || name.starts_with("reject"))
    return select(name, subject, arguments);
  List items = subject.items();
  if (name == "sort") {
    return sorted(items,
                  {arguments.get(2, "attribute"), flag(1, "case_sensitive"), flag(0, "reverse")});
  }
  if (name == "join") {
    for (Value& item : items) item = follow(item, arguments.get(1, "attribute")).to_string();
    return call_method(arguments.get(0, "d").to_string(), "join", {List(1, items)});
  }
  if (name == "sum") {
    Value total = arguments.get(1, "start", 0).is_number() ? arguments.get(1, "start", 0) : Value();
    for (const Value& item : items)
      total = apply_operator("+", total, follow(item, arguments.get(0, "attribute")));
    return total;
  }
  const Ordering ordering = {arguments.get(1, "attribute"), flag(0, "case_sensitive"),
                             name == "max"};
  if (name != "unique") return get_item(sorted(items, ordering), 0);
  Dict firsts;
  for (const Value& item : items) {
    if (firsts.find(ordering.key(item)) == nullptr) firsts.set(ordering.key(item), item);
  }
  return call_method(firsts, "values");
}

}  // namespace

bool maps_items(std::string_view filter) {
  constexpr std::array<std::string_view, 11> names = {
      "map",  "select", "reject", "selectattr", "rejectattr", "sort",
      "join", "sum",    "min",    "max",        "unique"};
  return std::ranges::count(names, filter) > 0;
}

Value apply_filter(std::string_view name, const Value& subject, const Arguments& arguments) {
  if (name == "length" || name == "count") return subject.length();
  if (name == "tojson") return to_json_filter(subject, arguments);
  const auto text = [&] { return subject.is_string() ? subject : Value(subject.to_string()); };
  if (name == "string") return text();
  if (name == "safe") return Value::markup(subject.to_string());
  if (name == "escape" || name == "e") return escape_html(subject);
  if (name == "trim") return call_method(text(), "strip", arguments);
  if (name == "lower" || name == "upper" || name == "capitalize")
    return call_method(text(), name, arguments);
  if (name == "replace") return call_method(subject.to_string(), name, arguments);
  if (name == "default" || name == "d") {
    const bool lacks =
        arguments.get(1, "boolean").is_true() ? !subject.is_true() : subject.is_undefined();
    return lacks ? arguments.get(0, "default_value", "") : subject;
  }
  if (maps_items(name)) return apply_to_items(name, subject, arguments);
  if (name == "list") return subject.items();
  if (name == "first" || name == "last") return get_item(subject.items(), name == "first" ? 0 : -1);
  if (name == "reverse")
    return get_slice(subject.is_string() ? subject : subject.items(), nullptr, nullptr, -1);
  if (name == "items")
    return subject.is_undefined() ? List() : call_method(subject.dict(), "items");
  if (name == "dictsort") {
    return sorted(
        call_method(subject.dict(), "items").list(),
        {arguments.get(1, "by") == "value" ? 1 : 0, arguments.get(0, "case_sensitive").is_true(),
         arguments.get(2, "reverse").is_true()});
  }
  if (name == "int") return to_number(subject, true, arguments.get(0, "default", 0));
  if (name == "float") return to_number(subject, false, arguments.get(0, "default", 0.0));
  if (name == "abs") return subject.number() < 0 ? apply_operator("-", 0, subject) : subject;
  if (name == "indent") return indent(subject, arguments);
  if (name == "title") return title(subject);
  if (name == "format") return apply_operator("%", text(), Value::tuple(arguments.positional));
  fail("the filter {} is not implemented", name);
}

bool apply_test(std::string_view name, const Value& subject, const Arguments& arguments) {
  if (name == "defined") return !subject.is_undefined();
  if (name == "undefined") return subject.is_undefined();
  if (name == "none") return subject.is_none();
  if (name == "string") return subject.is_string();
  if (name == "mapping") return subject.is_dict();
  if (name == "boolean") return subject.is_boolean();
  if (name == "true" || name == "false")
    return subject.is_boolean() && subject.is_true() == (name == "true");
  if (name == "number") return subject.is_number();
  if (name == "integer") return subject.is_integer() && !subject.is_boolean();
  if (name == "float") return subject.is_number() && !subject.is_integer();
  if (name == "callable") return subject.is_function();
  if (name == "iterable" || name == "sequence") {
    return subject.is_string() || subject.is_list() || subject.is_dict() || subject.is_undefined();
  }
  if (name == "odd" || name == "even")
    return apply_operator("%", subject.number(), 2) == (name == "odd" ? 1 : 0);

  const Value other = arguments.get(0);
  if (name == "divisibleby") return apply_operator("%", subject.number(), other) == 0;
  if (name == "sameas") return subject.type_name() == other.type_name() && subject == other;
  constexpr auto operators =
      std::to_array<std::pair<std::string_view, std::string_view>>({{"eq", "=="},
                                                                    {"equalto", "=="},
                                                                    {"ne", "!="},
                                                                    {"lt", "<"},
                                                                    {"lessthan", "<"},
                                                                    {"le", "<="},
                                                                    {"gt", ">"},
                                                                    {"greaterthan", ">"},
                                                                    {"ge", ">="},
                                                                    {"in", "in"}});
  for (const auto& [word, symbol] : operators) {
    if (name == word || name == symbol) return apply_operator(symbol, subject, other).is_true();
  }
  fail("the test {} is not implemented", name);
}

}  // namespace ingot::jinja
