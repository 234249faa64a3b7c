#pragma once

#include <emscripten/val.h>

#include <initializer_list>
#include <span>
#include <string>
#include <utility>

// Small comforts for talking to JavaScript.

namespace ingot::web {

using Value = emscripten::val;

/// One member of an object literal.
struct Member {
  template <typename Content>
  Member(const char* key, const Content& content) : name(key), value(content) {}
  /// These would cross as BigInt, which neither WebGPU nor JSON takes.
  Member(const char* key, int64_t number) : Member(key, static_cast<double>(number)) {}
  Member(const char* key, uint64_t number) : Member(key, static_cast<double>(number)) {}

  const char* name;
  Value value;
};

inline Value object(std::initializer_list<Member> members) {
  Value result = Value::object();
  for (const auto& [name, value] : members) result.set(name, value);
  return result;
}

template <typename Range, typename Convert>
Value array(const Range& range, const Convert& convert) {
  Value result = Value::array();
  for (const auto& item : range) result.call<void>("push", convert(item));
  return result;
}

/// A typed array over this program's memory, valid until that memory next grows.
template <typename Element>
Value view_of(const Element* data, size_t count) {
  return Value(emscripten::typed_memory_view(count, data));
}

inline Value float_array(std::span<const float> values) {
  return view_of(values.data(), values.size()).call<Value>("slice");
}

/// How a promise ended.
struct Outcome {
  bool fulfilled;
  Value value;        ///< If it was fulfilled.
  std::string error;  ///< If it was not.
};

/// A promise whose rejection is a result, since C++ cannot catch what JavaScript throws.
class Promise {
 public:
  explicit Promise(const Value& promise)
      : settled_(Value::global("Promise").call<Value>(
            "allSettled", Value::global("Array").call<Value>("of", promise))) {}

  /// Suspends the program, and lets the worker's event loop run meanwhile.
  Outcome wait() const {
    const Value outcome = settled_.await()[0];
    if (outcome["status"].as<std::string>() == "fulfilled") return {true, outcome["value"]};
    const Value reason = outcome["reason"];
    const bool is_error = reason.instanceof(Value::global("Error"));
    return {.error =
                Value::global("String")(is_error ? reason["message"] : reason).as<std::string>()};
  }

 private:
  Value settled_;
};

}  // namespace ingot::web
