#include "formats/json.h"

#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "core/error.h"
#include "formats/text_file.h"

namespace ingot {
namespace {

void check_limits(std::string_view text, const std::string& source, const JsonLimits& limits) {
  int64_t depth = 0;
  int64_t key_count = 0;
  int64_t value_count = 1;
  bool in_string = false;
  for (size_t i = 0; i < text.size(); ++i) {
    const char mark = text[i];
    if (mark == '"') in_string = !in_string;
    if (in_string) {
      i += mark == '\\' ? 1 : 0;
      continue;
    }
    const bool opens = mark == '{' || mark == '[';
    if (opens && ++depth > limits.depth) fail("{} is nested over {} deep", source, limits.depth);
    if (mark == '}' || mark == ']') --depth;
    if (mark == ':' && ++key_count > limits.keys) fail("{} has over {} keys", source, limits.keys);
    if ((opens || mark == ',') && ++value_count > limits.values) {
      fail("{} has over {} values", source, limits.values);
    }
  }
}

std::string member_key(std::string_view parent, std::string_view key) {
  // Each child copies its parent's key, so a long one is cut.
  return fmt::format("{}{}{:.200}", parent, parent.empty() ? "" : ".", key);
}

std::string describe(const nlohmann::json* value) {
  if (value == nullptr) return "missing";
  if (value->is_array()) return "a list";
  if (value->is_object()) return "an object";
  return fmt::format("{:.80}", value->dump());
}

}  // namespace

struct JsonValue::Document {
  nlohmann::json root;
  std::string source;
};

JsonValue JsonValue::parse(std::string_view text, std::string source, const JsonLimits& limits) {
  check_limits(text, source, limits);
  auto document = std::make_shared<Document>();
  try {
    document->root = nlohmann::json::parse(text);
  } catch (const nlohmann::json::exception& error) {
    // The parser's message starts with its own error number in brackets.
    const std::string_view message = error.what();
    fail("{} is not valid JSON: {:.200}", source, message.substr(message.find(' ') + 1));
  }
  document->source = std::move(source);
  JsonValue root;
  root.value_ = &document->root;
  root.document_ = std::move(document);
  return root;
}

JsonValue JsonValue::read(const Path& path) { return parse(read_text_file(path), path.string()); }

bool JsonValue::present() const { return value_ != nullptr && !value_->is_null(); }
bool JsonValue::is_text() const { return present() && value_->is_string(); }
bool JsonValue::is_object() const { return present() && value_->is_object(); }
bool JsonValue::is_list() const { return present() && value_->is_array(); }

JsonValue JsonValue::child(const nlohmann::json* value, std::string key) const {
  JsonValue result;
  result.document_ = document_;
  result.value_ = value;
  result.key_ = std::move(key);
  result.looked_up_ = looked_up_;
  return result;
}

JsonValue JsonValue::operator[](std::string_view key) const {
  const nlohmann::json* member = nullptr;
  if (present()) {
    if (!value_->is_object()) reject("but should be an object");
    if (const auto found = value_->find(key); found != value_->end()) member = &*found;
  }
  if (looked_up_) looked_up_->insert(member);
  return child(member, member_key(key_, key));
}

size_t JsonValue::size() const { return is_list() ? value_->size() : 0; }

JsonValue JsonValue::front() const {
  return child(size() > 0 ? &value_->front() : nullptr, key_ + "[0]");
}

std::vector<JsonValue> JsonValue::items() const {
  std::vector<JsonValue> result;
  if (!present()) return result;
  if (!is_list()) reject("but should be a list");
  result.reserve(value_->size());
  for (const nlohmann::json& item : *value_) {
    result.push_back(child(&item, fmt::format("{}[{}]", key_, result.size())));
  }
  return result;
}

std::vector<std::pair<std::string, JsonValue>> JsonValue::members() const {
  std::vector<std::pair<std::string, JsonValue>> result;
  if (!present()) return result;
  if (!value_->is_object()) reject("but should be an object");
  result.reserve(value_->size());
  for (const auto& [key, member] : value_->get_ref<const nlohmann::json::object_t&>()) {
    result.emplace_back(key, child(&member, member_key(key_, key)));
  }
  return result;
}

const std::string& JsonValue::text() const {
  if (!is_text()) reject("but should be a string");
  return value_->get_ref<const std::string&>();
}

int64_t JsonValue::integer(int64_t least, int64_t most) const {
  if (present() && value_->is_number_integer()) {
    const auto value = value_->get<int64_t>();
    const bool wrapped = value_->is_number_unsigned() && value < 0;
    if (!wrapped && value >= least && value <= most) return value;
  }
  reject(fmt::format("but should be a whole number from {} to {}", least, most));
}

double JsonValue::number() const {
  if (!present() || !value_->is_number()) reject("but should be a number");
  return value_->get<double>();
}

std::string JsonValue::text_or(std::string_view fallback) const {
  return present() ? text() : std::string(fallback);
}

bool JsonValue::boolean_or(bool fallback) const {
  if (!present()) return fallback;
  if (!value_->is_boolean()) reject("but should be true or false");
  return value_->get<bool>();
}

std::string JsonValue::dump() const { return value_ != nullptr ? value_->dump() : "null"; }

bool JsonValue::is_among(KeyList settings) const {
  if (!present() || (value_->is_structured() && value_->size() > 1)) return false;
  return settings.has(fmt::format("{}={}", key_.substr(key_.rfind('.') + 1),
                                  value_->is_number() ? fmt::to_string(number()) : dump()));
}

JsonValue JsonValue::watched() const {
  JsonValue copy = *this;
  copy.looked_up_ = std::make_shared<std::unordered_set<const nlohmann::json*>>();
  return copy;
}

std::vector<JsonValue> JsonValue::unread(KeyList harmless) const {
  std::vector<JsonValue> result;
  for (const auto& [name, member] : members()) {
    if (!member.present() || harmless.has(name)) continue;
    if (!looked_up_->contains(member.value_)) {
      result.push_back(member);
    } else if (member.is_object()) {
      std::ranges::move(member.unread(harmless), std::back_inserter(result));
    }
  }
  return result;
}

std::string JsonValue::described(std::string_view reason) const {
  return fmt::format("{}: {} is {}, {}", document_ ? document_->source : "JSON",
                     key_.empty() ? "the top level" : key_, describe(value_), reason);
}

void JsonValue::reject(std::string_view reason) const { throw Error(described(reason)); }

}  // namespace ingot
