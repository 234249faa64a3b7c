#include <algorithm>
#include <cmath>
#include <cstring>

#include "core/error.h"
#include "os/search.h"
#include "text/jinja/builtins.h"
#include "text/utf8.h"
#include "text/words.h"

namespace ingot::jinja {
namespace {

/// What is made from markup is markup.
Value text_like(const Value& source, std::string text) {
  return source.is_markup() ? Value::markup(std::move(text)) : Value(std::move(text));
}

bool contains(const Value& container, const Value& item) {
  if (container.is_string())
    return find_text(container.string(), item.string()) != std::string::npos;
  if (container.is_dict()) return container.dict().find(item) != nullptr;
  return !container.is_undefined() && std::ranges::count(container.list(), item) > 0;
}

Value repeat(const Value& sequence, int64_t count) {
  if (!sequence.is_true()) return sequence;
  require_size(static_cast<double>(count) * (sequence.size_bytes() - Value().size_bytes()));
  std::string text;
  List items;
  for (; count > 0; --count) {
    if (sequence.is_string()) {
      text += sequence.string();
    } else {
      items.insert(items.end(), sequence.list().begin(), sequence.list().end());
    }
  }
  return sequence.is_string() ? text_like(sequence, std::move(text)) : Value(std::move(items));
}

Value calculate(std::string_view symbol, const Value& left, const Value& right) {
  const double a = left.number();
  const double b = right.number();
  if (b == 0 && (symbol[0] == '/' || symbol == "%")) fail("division by zero");
  if (symbol == "/") return a / b;
  // Python's remainder takes the divisor's sign.
  const auto remainder = [&] {
    const double rest = std::fmod(a, b);
    return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
  };
  const double result = symbol == "+"    ? a + b
                        : symbol == "-"  ? a - b
                        : symbol == "*"  ? a * b
                        : symbol == "**" ? std::pow(a, b)
                        : symbol == "%"  ? remainder()
                                         : std::round((a - remainder()) / b);
  if (!left.is_integer() || !right.is_integer() || (symbol == "**" && b < 0)) return result;
  if (std::max({std::abs(a), std::abs(b), std::abs(result)}) >= 0x1p53)
    fail("an integer is too large");
  return static_cast<int64_t>(result);
}

std::string joined(std::string_view first, std::string_view second) {
  require_size(static_cast<double>(first.size() + second.size()));
  std::string text;
  text.reserve(first.size() + second.size());
  text.append(first).append(second);
  return text;
}

}  // namespace

size_t find_text(std::string_view text, std::string_view part, size_t offset) {
  if (part.empty()) return offset;
  const size_t found = os::find_text(text.substr(offset), part);
  return found == std::string::npos ? found : offset + found;
}

Value escape_html(const Value& value) {
  if (value.is_markup()) return value;
  std::string text = value.to_string();
  for (const auto& [letter, entity] :
       {std::pair("&", "&amp;"), std::pair("<", "&lt;"), std::pair(">", "&gt;"),
        std::pair("'", "&#39;"), std::pair("\"", "&#34;")}) {
    require_size(text.size());
    text = replace_all(text, letter, entity);
  }
  return Value::markup(std::move(text));
}

std::string format_percent(std::string_view format, const List& values) {
  std::string text;
  size_t used = 0;
  for (size_t mark = 0; (mark = format.find('%')) != std::string::npos;
       format.remove_prefix(mark + 2)) {
    const std::string_view code = format.substr(mark, 2);
    text += format.substr(0, code == "%%" ? mark + 1 : mark);
    if (code == "%%") continue;
    if (code != "%s" && code != "%d" && code != "%r") fail("only %s, %d and %r are implemented");
    if (used == values.size()) fail("a format has too few arguments");
    const Value& value = values[used++];
    append(text, code == "%s"   ? value.to_string()
                 : code == "%r" ? value.repr()
                                : std::to_string(value.integer()));
  }
  return text.append(format);
}

Value apply_operator(std::string_view symbol, const Value& left, const Value& right) {
  if (symbol == "==") return left == right;
  if (symbol == "!=") return left != right;
  if (symbol == "<") return left.compare(right) < 0;
  if (symbol == "<=") return left.compare(right) <= 0;
  if (symbol == ">") return left.compare(right) > 0;
  if (symbol == ">=") return left.compare(right) >= 0;
  if (symbol == "in") return contains(right, left);
  if (symbol == "not in") return !contains(right, left);
  if (symbol == "+" && left.is_string() && right.is_string() &&
      (left.is_markup() || right.is_markup()))
    return Value::markup(escape_html(left).string() + escape_html(right).string());
  if ((symbol == "~" || symbol == "+") && left.is_string() && right.is_string())
    return joined(left.string(), right.string());
  if (symbol == "~") return joined(left.to_string(), right.to_string());
  if (left.is_number() && right.is_number()) return calculate(symbol, left, right);
  if (symbol == "+" && left.is_list() && right.is_list()) {
    List items = left.list();
    items.insert(items.end(), right.list().begin(), right.list().end());
    return left.is_tuple() ? Value::tuple(std::move(items)) : Value(std::move(items));
  }
  if (symbol == "*" && (left.is_string() || left.is_list())) return repeat(left, right.integer());
  if (symbol == "*" && (right.is_string() || right.is_list())) return repeat(right, left.integer());
  if (symbol == "%" && left.is_string()) {
    List values = right.is_tuple() ? right.list() : List(1, right);
    for (Value& value : values) {
      if (left.is_markup() && !value.is_number()) value = escape_html(value);
    }
    return text_like(left, format_percent(left.string(), values));
  }
  fail("cannot apply {} to {} and {}", symbol, left.type_name(), right.type_name());
}

Value get_item(const Value& object, const Value& key) {
  if (const Value* member = object.is_dict() ? object.dict().find(key) : nullptr) return *member;
  if (key.is_string()) return get_attribute(object, key.string());
  if (!key.is_integer() || (!object.is_list() && !object.is_string())) return {};
  const auto length = static_cast<int64_t>(object.length());
  const int64_t place = key.integer() < 0 ? key.integer() + length : key.integer();
  if (place < 0 || place >= length) return {};
  return object.is_list() ? object.list()[place]
                          : text_like(object, to_utf8(to_code_points(object.string())[place]));
}

Value get_slice(const Value& object, const Value& start, const Value& stop, const Value& step) {
  if (!object.is_list() && !object.is_string()) fail("cannot slice {}", object.type_name());
  const auto length = static_cast<int64_t>(object.length());
  const int64_t stride = step.is_none() ? 1 : std::clamp(step.integer(), -length - 1, length + 1);
  if (stride == 0) fail("a slice's step is zero");
  const int64_t least = stride < 0 ? -1 : 0;
  const auto resolve = [&](const Value& bound, bool is_low) {
    if (bound.is_none()) return is_low ? least : least + length;
    return std::clamp(bound.integer() + (bound.integer() < 0 ? length : 0), least, least + length);
  };

  const std::u32string letters = object.is_string() ? to_code_points(object.string()) : U"";
  std::string text;
  List items;
  const int64_t end = resolve(stop, stride < 0);
  for (int64_t place = resolve(start, stride > 0); stride > 0 ? place < end : place > end;
       place += stride) {
    if (object.is_string()) {
      text += to_utf8(letters[place]);
    } else {
      items.push_back(object.list()[place]);
    }
  }
  return object.is_string() ? text_like(object, std::move(text)) : Value(std::move(items));
}

}  // namespace ingot::jinja
