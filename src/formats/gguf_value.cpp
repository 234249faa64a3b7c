#include "formats/gguf_value.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <utility>

#include "formats/gguf_layout.h"

namespace ingot {
namespace {

// Sixteen times the longest lists in use, which are vocabularies and their merges.
constexpr uint64_t max_list_length = 1 << 23;
constexpr size_t max_summary_bytes = 60;

bool is_text(GgufType type) { return type == GgufType::text; }
bool is_boolean(GgufType type) { return type == GgufType::boolean; }
bool is_number(GgufType type) { return !is_text(type); }
bool is_integer(GgufType type) {
  return is_number(type) && type != GgufType::f32 && type != GgufType::f64;
}

size_t size_of_number(GgufType type) {
  constexpr std::array<size_t, 13> sizes{1, 1, 2, 2, 4, 4, 4, 1, 0, 0, 8, 8, 8};
  return sizes[static_cast<size_t>(type)];
}

GgufType read_type(GgufReader& reader, std::string_view key) {
  const auto type = reader.read<uint32_t>();
  if (type > static_cast<uint32_t>(GgufType::f64)) {
    fail("{} is damaged: {} has the unknown type {}", reader.source(), key, type);
  }
  return static_cast<GgufType>(type);
}

int64_t read_integer(GgufReader& reader, GgufType type) {
  switch (type) {
    case GgufType::i8: return reader.read<int8_t>();
    case GgufType::u16: return reader.read<uint16_t>();
    case GgufType::i16: return reader.read<int16_t>();
    case GgufType::u32: return reader.read<uint32_t>();
    case GgufType::i32: return reader.read<int32_t>();
    case GgufType::i64: return reader.read<int64_t>();
    case GgufType::u64:
      return static_cast<int64_t>(
          std::min<uint64_t>(reader.read<uint64_t>(), std::numeric_limits<int64_t>::max()));
    default: return reader.read<uint8_t>();
  }
}

double read_number(GgufReader& reader, GgufType type) {
  if (type == GgufType::f32) return reader.read<float>();
  if (type == GgufType::f64) return reader.read<double>();
  return static_cast<double>(read_integer(reader, type));
}

}  // namespace

GgufValue::GgufValue(std::string source, std::string key)
    : source_(std::move(source)), key_(std::move(key)) {}

GgufValue::GgufValue(GgufReader& reader, const MappedFile& file)
    : source_(reader.source()), key_(reader.read_name()), file_(file), encoded_(reader.rest()) {
  type_ = read_type(reader, key_);
  item_type_ = is_list() ? read_type(reader, key_) : type_;
  if (item_type_ == GgufType::list) {
    fail("{}: {} is a list of lists, which is not implemented", source_, key_);
  }
  item_count_ = is_list() ? reader.read_count("the length of " + key_, max_list_length) : 1;

  items_ = reader.rest();
  if (is_text(item_type_)) {
    for (size_t i = 0; i < item_count_; ++i) reader.read_text();
  } else {
    reader.take(item_count_, size_of_number(item_type_));
  }
  items_ = items_.first(items_.size() - reader.rest().size());
  encoded_ = encoded_.first(encoded_.size() - reader.rest().size());
}

bool GgufValue::holds_one(bool (*accepts)(GgufType)) const {
  return present() && !is_list() && accepts(type_);
}

void GgufValue::require_list(bool (*accepts)(GgufType), std::string_view items) const {
  if (present() && !(is_list() && accepts(item_type_))) {
    reject(fmt::format("but should be a list of {}", items));
  }
}

size_t GgufValue::size() const {
  if (!is_list()) reject("but should be a list");
  return item_count_;
}

std::string_view GgufValue::text() const {
  if (!holds_one(is_text)) reject("but should be text");
  return GgufReader(source_, items_).read_text();
}

int64_t GgufValue::integer(int64_t least, int64_t most) const {
  if (holds_one(is_integer)) {
    GgufReader reader(source_, items_);
    const int64_t value = read_integer(reader, type_);
    if (value >= least && value <= most) return value;
  }
  reject(fmt::format("but should be an integer from {} to {}", least, most));
}

double GgufValue::number() const {
  if (holds_one(is_number)) {
    GgufReader reader(source_, items_);
    if (const double value = read_number(reader, type_); std::isfinite(value)) return value;
  }
  reject("but should be a finite number");
}

bool GgufValue::boolean_or(bool fallback) const {
  if (!present()) return fallback;
  if (!holds_one(is_boolean)) reject("but should be true or false");
  return items_[0] != std::byte{0};
}

std::vector<std::string_view> GgufValue::texts() const {
  require_list(is_text, "texts");
  GgufReader reader(source_, items_);
  std::vector<std::string_view> texts(item_count_);
  for (std::string_view& text : texts) text = reader.read_text();
  return texts;
}

std::vector<int64_t> GgufValue::integers(int64_t least, int64_t most) const {
  require_list(is_integer, "integers");
  GgufReader reader(source_, items_);
  std::vector<int64_t> values(item_count_);
  for (int64_t& value : values) {
    value = read_integer(reader, item_type_);
    if (value < least || value > most) {
      reject(fmt::format("which holds {} but should hold only {} to {}", value, least, most));
    }
  }
  return values;
}

std::vector<float> GgufValue::numbers() const {
  require_list(is_number, "numbers");
  GgufReader reader(source_, items_);
  std::vector<float> values(item_count_);
  for (float& value : values) value = static_cast<float>(read_number(reader, item_type_));
  return values;
}

std::string GgufValue::summary() const {
  if (!present()) return "missing";
  if (is_list()) return fmt::format("a list of {}", item_count_);
  if (is_boolean(type_)) return boolean_or(false) ? "true" : "false";
  if (is_text(type_)) {
    return fmt::format("{:?}{}", text().substr(0, max_summary_bytes),
                       text().size() > max_summary_bytes ? "..." : "");
  }
  GgufReader reader(source_, items_);
  if (is_integer(type_)) return fmt::format("{}", read_integer(reader, type_));
  return fmt::format("{:g}", read_number(reader, type_));
}

void GgufValue::reject(std::string_view reason) const {
  fail("{}: {} is {}, {}", source_, key_, summary(), reason);
}

}  // namespace ingot
