#include "text/jinja/json.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "core/error.h"
#include "text/utf8.h"

namespace ingot::jinja {
namespace {

/// Takes the parser's events, since its own documents forget the order of members.
class Builder {
 public:
  explicit Builder(std::string_view name) : name_(name) {}

  const Value& result() const { return open_[0][0]; }

  bool null() { return add(nullptr); }
  bool boolean(bool truth) { return add(truth); }
  bool number_integer(int64_t number) { return add(number); }
  bool number_unsigned(uint64_t number) {
    return number > INT64_MAX ? add(static_cast<double>(number)) : add(number);
  }
  bool number_float(double number, const std::string&) { return add(number); }
  bool string(std::string& text) { return add(std::move(text)); }
  bool key(std::string& text) { return string(text); }
  bool binary(nlohmann::json::binary_t&) { return false; }

  bool start_array(size_t) {
    if (open_.size() > max_value_depth)
      fail("{} is nested more than {} deep", name_, max_value_depth);
    open_.emplace_back();
    return true;
  }
  bool end_array() { return add(close()); }

  bool start_object(size_t count) { return start_array(count); }
  bool end_object() {
    const List parts = close();
    Dict members;
    for (size_t index = 0; index < parts.size(); index += 2)
      members.set(parts[index], parts[index + 1]);
    return add(std::move(members));
  }

  bool parse_error(size_t offset, const std::string&, const std::exception&) {
    fail("{} is not valid JSON, at byte {}", name_, offset);
  }

 private:
  bool add(Value value) {
    require_size(size_bytes_ += value.is_string() ? value.size_bytes() : sizeof(Value));
    open_.back().push_back(std::move(value));
    return true;
  }

  List close() {
    List parts = std::move(open_.back());
    open_.pop_back();
    return parts;
  }

  std::string_view name_;
  std::vector<List> open_ = std::vector<List>(1);  // An object's keys and values alternate.
  size_t size_bytes_ = 0;
};

void write_string(const std::string& text, bool ensure_ascii, std::string& json) {
  json += '"';
  for (const char32_t letter : to_code_points(text)) {
    const auto code = static_cast<uint32_t>(letter);
    if (const size_t found = std::u32string_view(U"\"\\\b\f\n\r\t").find(letter);
        found != std::string::npos) {
      json += {'\\', "\"\\bfnrt"[found]};
    } else if (code >= 0x20 && (code < 0x7F || !ensure_ascii)) {
      json += to_utf8(letter);
    } else if (code < 0x10000) {
      json += fmt::format("\\u{:04x}", code);
    } else {
      json += fmt::format("\\u{:04x}\\u{:04x}", 0xD7C0 + (code >> 10), 0xDC00 + (code & 0x3FF));
    }
  }
  append(json, "\"");
}

std::string scalar_json(const Value& value) {
  if (value.is_none()) return "null";
  if (value.is_boolean()) return value.is_true() ? "true" : "false";
  if (!value.is_number()) fail("JSON cannot hold a value that is {}", value.type_name());
  if (std::isnan(value.number())) return "NaN";
  if (std::isinf(value.number())) return value.number() < 0 ? "-Infinity" : "Infinity";
  return value.repr();
}

void write(const Value& value, const JsonStyle& style, int depth, std::string& json) {
  if (value.is_string()) return write_string(value.string(), style.ensure_ascii, json);
  if (!value.is_list() && !value.is_dict()) return append(json, scalar_json(value));

  const auto break_line = [&](int levels) {
    if (!style.indent) return;
    json += '\n';
    while (levels-- > 0) append(json, *style.indent);
  };
  List items = value.items();
  if (value.is_dict() && style.sort_keys) {
    std::ranges::stable_sort(items,
                             [](const Value& a, const Value& b) { return a.compare(b) < 0; });
  }
  json += value.is_list() ? '[' : '{';
  for (const Value& item : items) {
    if (&item != items.data()) append(json, style.item_separator);
    break_line(depth + 1);
    if (value.is_dict()) {
      write_string(item.is_string() ? item.string() : scalar_json(item), style.ensure_ascii, json);
      append(json, style.key_separator);
    }
    write(value.is_dict() ? *value.dict().find(item) : item, style, depth + 1, json);
  }
  if (!items.empty()) break_line(depth);
  json += value.is_list() ? ']' : '}';
}

}  // namespace

Value parse_json(std::string_view text, std::string_view name) {
  Builder builder(name);
  nlohmann::json::sax_parse(text, &builder);
  return builder.result();
}

std::string to_json(const Value& value, const JsonStyle& style) {
  std::string json;
  write(value, style, 0, json);
  return json;
}

}  // namespace ingot::jinja
