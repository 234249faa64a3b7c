#pragma once

#include <compare>
#include <concepts>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

namespace ingot::jinja {

constexpr size_t max_value_bytes = size_t{64} << 20;
constexpr size_t max_value_depth = 64;

class Value;
class Dict;
struct Arguments;
using List = std::vector<Value>;
using Function = std::function<Value(const Arguments&)>;

/// A Python value as a template sees it, which is also JSON with its members in order. Copies share
/// their contents, which never change, except for a namespace's. Strings are valid UTF-8.
class Value {
 public:
  /// Undefined.
  Value() = default;
  Value(std::nullptr_t none) : data_(none) {}
  Value(bool truth) : data_(truth) {}
  template <std::integral Integer>
  Value(Integer number) : data_(static_cast<int64_t>(number)) {}
  Value(double number) : data_(number) {}
  Value(std::string text);
  Value(std::string_view text) : Value(std::string(text)) {}
  Value(const char* text) : Value(std::string(text)) {}
  Value(List items);
  Value(Dict members);

  static Value tuple(List items);
  /// Text that Jinja takes as safe in HTML, and that escapes what is added to it.
  static Value markup(std::string text);
  static Value make_namespace(Dict members);
  static Value function(Function body) { return function(std::move(body), {}); }
  /// `held` is what the function has captured, which counts towards the limits.
  static Value function(Function body, const Value& held);

  bool is_undefined() const { return data_.index() == 0; }
  bool is_none() const { return holds<std::nullptr_t>(); }
  bool is_absent() const { return is_undefined() || is_none(); }
  bool is_boolean() const { return holds<bool>(); }
  /// As in Python, a boolean is one.
  bool is_integer() const { return holds<int64_t>() || is_boolean(); }
  bool is_number() const { return is_integer() || holds<double>(); }
  bool is_string() const { return holds<std::shared_ptr<std::string>>(); }
  bool is_markup() const { return is_string() && is_variant_; }
  bool is_list() const { return holds<std::shared_ptr<List>>(); }
  bool is_tuple() const { return is_list() && is_variant_; }
  bool is_dict() const { return holds<std::shared_ptr<Dict>>() && !is_variant_; }
  bool is_namespace() const { return holds<std::shared_ptr<Dict>>() && is_variant_; }
  bool is_function() const { return holds<std::shared_ptr<Function>>(); }
  std::string_view type_name() const;

  /// Python's truth.
  bool is_true() const;

  /// Each is an error for another type.
  int64_t integer() const;
  double number() const;
  const std::string& string() const;
  const List& list() const;
  const Dict& dict() const;
  Value call(const Arguments& arguments) const;
  void set_attribute(std::string_view name, Value value) const;
  /// Namespaces may hold each other, so whoever makes one empties it in the end.
  void clear_attributes() const;

  /// A member of a dict or a namespace. Otherwise undefined.
  const Value& operator[](std::string_view key) const;

  /// What a loop visits: items, keys or characters.
  List items() const;
  size_t length() const;

  /// Python's str and repr.
  std::string to_string() const;
  std::string repr() const;

  /// Roughly the size of everything within, with shared parts counted each time that they appear.
  /// It bounds the work of comparing or printing.
  size_t size_bytes() const { return size_bytes_; }

  bool operator==(const Value& other) const;
  /// An error for types that have no order.
  std::partial_ordering compare(const Value& other) const;

 private:
  template <typename Type>
  bool holds() const {
    return std::holds_alternative<Type>(data_);
  }
  void count(const Value& part);
  [[noreturn]] void reject(std::string_view wanted) const;

  std::variant<std::monostate, std::nullptr_t, bool, int64_t, double, std::shared_ptr<std::string>,
               std::shared_ptr<List>, std::shared_ptr<Dict>, std::shared_ptr<Function>>
      data_;
  uint32_t size_bytes_ = 32;
  uint8_t depth_ = 0;
  bool is_variant_ = false;  // A tuple, a namespace or markup, rather than a list, dict or string.
};

/// Members in the order in which they were first set.
class Dict {
 public:
  using Member = std::pair<Value, Value>;

  Dict() = default;
  Dict(std::initializer_list<Member> members);

  void set(const Value& key, Value value);
  const Value* find(const Value& key) const;
  const Value* find_name(std::string_view name) const;

  size_t size() const { return members_.size(); }
  auto begin() const { return members_.begin(); }
  auto end() const { return members_.end(); }

 private:
  std::vector<Member> members_;
  std::map<std::string, size_t, std::less<>> places_;
};

struct Arguments {
  List positional;
  Dict named;

  /// The argument at this position or with this name.
  Value get(size_t position, std::string_view name = {}, const Value& fallback = {}) const;
};

/// Fails rather than let `text` pass the limit on a value's size.
void append(std::string& text, std::string_view more);
void require_size(double size_bytes);

}  // namespace ingot::jinja
