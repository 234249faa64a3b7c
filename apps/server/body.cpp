#include "server/body.h"

#include "core/error.h"
#include "text/words.h"

namespace ingot::server {
namespace {

constexpr JsonLimits body_limits{.values = 1 << 20, .keys = 32768};

}  // namespace

Body::Body(std::string_view text)
    : text_(text), root_(JsonValue::parse(text, "the request", body_limits).watched()) {}

const Json& Body::whole(const JsonValue& value) {
  static const Json absent;
  if (!value.present()) return absent;
  if (ordered_.is_null()) ordered_ = Json::parse(text_);
  const std::string& key = value.key();
  // Within a list, nothing counts as unread.
  if (key.find('[') == std::string::npos) whole_keys_.push_back(key + ".");
  const std::string path = replace_all(replace_all(replace_all(key, "]", ""), "[", "/"), ".", "/");
  return ordered_.at(Json::json_pointer("/" + path));
}

std::string Body::text_of(const JsonValue& value) {
  return value.present() ? whole(value).dump() : "";
}

void Body::check_rest(const OtherFields& other_fields) const {
  other_fields.check(root_, whole_keys_);
}

JsonValue required(const JsonValue& value, const char* name) {
  if (!value.present()) fail("the request lacks {}", name);
  return value;
}

}  // namespace ingot::server
