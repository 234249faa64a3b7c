#include "text/grammar/schema/references.h"

#include <algorithm>
#include <charconv>

#include "core/error.h"
#include "text/words.h"

namespace ingot::grammar {
namespace {

using jinja::Value;

// Each schema that refers keeps its base, so a longer id is not taken for one.
constexpr size_t max_id_bytes = 512;

/// An address without its fragment, and the fragment.
std::pair<std::string, std::string_view> resolve(const std::string& base,
                                                 std::string_view reference) {
  const size_t mark = std::min(reference.find('#'), reference.size());
  const std::string_view fragment = reference.substr(std::min(mark + 1, reference.size()));
  std::string_view path = reference.substr(0, mark);
  if (path.empty()) return {base, fragment};
  if (path.find(':') < path.find('/')) return {std::string(path), fragment};
  if (path.starts_with("./")) path.remove_prefix(2);
  const size_t host = base.find("//");
  const size_t root = host == std::string::npos ? 0 : base.find('/', host + 2);
  return {base.substr(0, path.starts_with('/') ? root : base.rfind('/') + 1) + std::string(path),
          fragment};
}

std::string without_percent_escapes(std::string_view text) {
  std::string result;
  for (size_t place = 0; place < text.size(); ++place) {
    uint8_t byte = 0;
    const char* digits = text.data() + place + 1;
    const bool is_escape = text[place] == '%' && place + 2 < text.size() &&
                           std::from_chars(digits, digits + 2, byte, 16).ptr == digits + 2;
    result += is_escape ? static_cast<char>(byte) : text[place];
    if (is_escape) place += 2;
  }
  return result;
}

Value at_pointer(Value target, std::string_view pointer) {
  while (!pointer.empty()) {
    const std::string_view part = pointer.substr(1, pointer.find('/', 1) - 1);
    pointer.remove_prefix(1 + part.size());
    size_t place = std::string::npos;
    std::from_chars(part.data(), part.data() + part.size(), place);
    target = Value(target.is_list() && place < target.length()
                       ? target.list()[place]
                       : target[replace_all(replace_all(part, "~1", "/"), "~0", "~")]);
  }
  return target;
}

}  // namespace

References::References(Value root, std::string_view id_keyword)
    : root_(std::move(root)), id_keyword_(id_keyword), named_{{"#", root_}} {
  index(root_, "");
}

void References::index(const Value& value, std::string base) {
  if (value.is_list()) {
    for (const Value& item : value.list()) index(item, base);
  }
  if (!value.is_dict()) return;
  if (const Value& id = value[id_keyword_]; id.is_string()) {
    const auto [address, fragment] = resolve(base, id.string());
    if (address.size() <= max_id_bytes) base = address;
    named_.try_emplace(address + "#" + std::string(fragment), value);
  }
  for (const std::string_view keyword : {"$anchor", "$dynamicAnchor"}) {
    if (value[keyword].is_string()) named_.try_emplace(base + "#" + value[keyword].string(), value);
  }
  if (value["$ref"].is_string()) bases_[&value.dict()] = base;
  for (const auto& [key, member] : value.dict()) index(member, base);
}

Value References::follow(const Value& schema) const {
  const std::string& reference = schema["$ref"].string();
  const auto [address, fragment] = resolve(bases_.at(&schema.dict()), reference);
  const std::string name = without_percent_escapes(fragment);
  const bool is_pointer = name.starts_with('/');
  const auto found = named_.find(address + "#" + (is_pointer ? "" : name));
  Value target =
      found == named_.end() ? Value() : at_pointer(found->second, is_pointer ? name : "");
  // Generators give every part an id, and still count their pointers from the top.
  if (target.is_undefined() && reference.starts_with("#/")) target = at_pointer(root_, name);
  if (target.is_undefined())
    fail("the schema's $ref {:.200?} leads nowhere within the schema", reference);
  return target;
}

}  // namespace ingot::grammar
