#include "text/jinja/value.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "core/error.h"
#include "text/utf8.h"

namespace ingot::jinja {
namespace {

/// 0xFF starts no string.
std::string key_of(const Value& key) {
  return key.is_string() ? key.string() : "\xFF" + key.repr();
}

std::string quote(const std::string& text) {
  const bool prefers_double =
      text.find('\'') != std::string::npos && text.find('"') == std::string::npos;
  const char mark = prefers_double ? '"' : '\'';
  std::string result(1, mark);
  for (std::string_view rest = text; !rest.empty();) {
    const auto [kind, size, letter] = first_character(rest);
    const bool is_hidden = letter < 0x20 || (letter >= 0x7F && letter <= 0xA0) || letter == 0xAD;
    if (letter == '\n' || letter == '\r' || letter == '\t') {
      result += letter == '\n' ? "\\n" : letter == '\r' ? "\\r" : "\\t";
    } else if (is_hidden && kind == Utf8Character::Kind::valid) {
      constexpr std::string_view digits = "0123456789abcdef";
      append(result, std::string{'\\', 'x', digits[letter / 16], digits[letter % 16]});
    } else {
      if (rest[0] == mark || rest[0] == '\\') result += '\\';
      result += rest.substr(0, size);
    }
    rest.remove_prefix(size);
  }
  return result + mark;
}

}  // namespace

void require_size(double size_bytes) {
  if (size_bytes > max_value_bytes)
    fail("a value is larger than {}", format_bytes(max_value_bytes));
}

void append(std::string& text, std::string_view more) {
  require_size(text.size() + more.size());
  text += more;
}

Value::Value(std::string text) {
  require_size(text.size());
  size_bytes_ += text.size();
  data_ = std::make_shared<std::string>(std::move(text));
}

Value::Value(List items) {
  for (const Value& item : items) count(item);
  data_ = std::make_shared<List>(std::move(items));
}

Value::Value(Dict members) {
  for (const auto& [key, value] : members) {
    count(key);
    count(value);
  }
  data_ = std::make_shared<Dict>(std::move(members));
}

void Value::count(const Value& part) {
  if (part.depth_ >= max_value_depth) fail("a value is nested more than {} deep", max_value_depth);
  depth_ = std::max<int>(depth_, part.depth_ + 1);
  size_bytes_ += part.size_bytes_;
  require_size(size_bytes_);
}

Value Value::tuple(List items) {
  Value result(std::move(items));
  result.is_variant_ = true;
  return result;
}

Value Value::markup(std::string text) {
  Value result(std::move(text));
  result.is_variant_ = true;
  return result;
}

// Nothing prints or compares what a namespace holds, so it counts as small and flat.
Value Value::make_namespace(Dict members) {
  Value result;
  result.data_ = std::make_shared<Dict>(std::move(members));
  result.is_variant_ = true;
  return result;
}

Value Value::function(Function body, const Value& held) {
  Value result;
  result.count(held);
  result.data_ = std::make_shared<Function>(std::move(body));
  return result;
}

std::string_view Value::type_name() const {
  constexpr std::array names = {"undefined", "none",   "a boolean", "an integer", "a float",
                                "a string",  "a list", "a dict",    "a function"};
  return is_namespace() ? "a namespace" : names[data_.index()];
}

void Value::reject(std::string_view wanted) const {
  fail("expected {}, but the value is {}", wanted, type_name());
}

bool Value::is_true() const {
  if (is_number()) return number() != 0;
  if (is_string()) return !string().empty();
  return is_list() || is_dict() ? length() > 0 : !is_absent();
}

int64_t Value::integer() const {
  if (!is_integer()) reject("an integer");
  return is_boolean() ? static_cast<int64_t>(std::get<bool>(data_)) : std::get<int64_t>(data_);
}

double Value::number() const {
  if (!is_number()) reject("a number");
  return is_integer() ? static_cast<double>(integer()) : std::get<double>(data_);
}

const std::string& Value::string() const {
  if (!is_string()) reject("a string");
  return *std::get<std::shared_ptr<std::string>>(data_);
}

const List& Value::list() const {
  if (!is_list()) reject("a list");
  return *std::get<std::shared_ptr<List>>(data_);
}

const Dict& Value::dict() const {
  if (!is_dict()) reject("a dict");
  return *std::get<std::shared_ptr<Dict>>(data_);
}

Value Value::call(const Arguments& arguments) const {
  if (!is_function()) reject("a function");
  return (*std::get<std::shared_ptr<Function>>(data_))(arguments);
}

void Value::set_attribute(std::string_view name, Value value) const {
  if (!is_namespace()) reject("a namespace");
  std::get<std::shared_ptr<Dict>>(data_)->set(name, std::move(value));
}

void Value::clear_attributes() const { *std::get<std::shared_ptr<Dict>>(data_) = {}; }

const Value& Value::operator[](std::string_view key) const {
  static const Value undefined;
  const auto* members = std::get_if<std::shared_ptr<Dict>>(&data_);
  const Value* found = members != nullptr ? (*members)->find_name(key) : nullptr;
  return found != nullptr ? *found : undefined;
}

List Value::items() const {
  List result;
  if (is_dict()) {
    for (const auto& [key, value] : dict()) result.push_back(key);
  } else if (is_string()) {
    require_size(static_cast<double>(length()) * sizeof(Value));
    for (const char32_t letter : to_code_points(string())) result.emplace_back(to_utf8(letter));
  } else if (!is_undefined()) {
    result = list();
  }
  return result;
}

size_t Value::length() const {
  if (is_string()) return string().size() - std::ranges::count_if(string(), is_continuation);
  return is_undefined() ? 0 : is_dict() ? dict().size() : list().size();
}

std::string Value::to_string() const {
  return is_string() ? string() : is_undefined() ? "" : repr();
}

std::string Value::repr() const {
  if (is_undefined()) return "Undefined";
  if (is_none()) return "None";
  if (is_boolean()) return is_true() ? "True" : "False";
  if (is_integer()) return std::to_string(integer());
  if (is_number()) {
    const std::string digits = fmt::format("{}", number());
    return digits.find_first_of(".en") == std::string::npos ? digits + ".0" : digits;
  }
  if (is_string()) return is_markup() ? "Markup(" + quote(string()) + ")" : quote(string());

  std::string text;
  const auto add = [&](const std::string& part) {
    append(text, text.empty() ? part : ", " + part);
  };
  if (is_dict()) {
    for (const auto& [key, value] : dict()) add(key.repr() + ": " + value.repr());
    return "{" + text + "}";
  }
  if (!is_list()) reject("something to print");
  for (const Value& item : list()) add(item.repr());
  return is_tuple() ? "(" + text + (length() == 1 ? ",)" : ")") : "[" + text + "]";
}

bool Value::operator==(const Value& other) const {
  if (is_number() && other.is_number()) return compare(other) == 0;
  if (is_string() && other.is_string()) return string() == other.string();
  if (data_.index() != other.data_.index() || is_variant_ != other.is_variant_) return false;
  if (data_ == other.data_) return true;
  if (is_list()) return list() == other.list();
  return is_dict() && length() == other.length() &&
         std::ranges::all_of(dict(), [&](const Dict::Member& member) {
           const Value* found = other.dict().find(member.first);
           return found != nullptr && *found == member.second;
         });
}

std::partial_ordering Value::compare(const Value& other) const {
  if (is_integer() && other.is_integer()) return integer() <=> other.integer();
  if (is_number() && other.is_number()) return number() <=> other.number();
  if (is_string() && other.is_string()) return string() <=> other.string();
  if (!is_list() || !other.is_list())
    fail("cannot order {} and {}", type_name(), other.type_name());
  const auto [left, right] = std::ranges::mismatch(list(), other.list());
  if (left != list().end() && right != other.list().end()) return left->compare(*right);
  return length() <=> other.length();
}

Dict::Dict(std::initializer_list<Member> members) {
  for (const auto& [key, value] : members) set(key, value);
}

void Dict::set(const Value& key, Value value) {
  const auto [entry, is_new] = places_.try_emplace(key_of(key), members_.size());
  if (is_new) members_.emplace_back(key, Value());
  members_[entry->second].second = std::move(value);
}

const Value* Dict::find(const Value& key) const { return find_name(key_of(key)); }

const Value* Dict::find_name(std::string_view name) const {
  const auto found = places_.find(name);
  return found == places_.end() ? nullptr : &members_[found->second].second;
}

Value Arguments::get(size_t position, std::string_view name, const Value& fallback) const {
  if (position < positional.size()) return positional[position];
  const Value* found = named.find_name(name);
  return found != nullptr ? *found : fallback;
}

}  // namespace ingot::jinja
