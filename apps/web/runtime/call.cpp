#include "runtime/call.h"

#include <fmt/format.h>

#include "core/error.h"

namespace ingot::web {
namespace {

// A product of two counts then fits 64 bits, and each fits this program's size_t.
constexpr int64_t largest_count = std::numeric_limits<int32_t>::max();
// JavaScript's Number.MAX_SAFE_INTEGER.
constexpr int64_t largest_seed = (int64_t{1} << 53) - 1;

}  // namespace

Call::Call(Value host)
    : host_(std::move(host)),
      method_(host_["method"].as<std::string>()),
      options_(JsonValue::parse(host_["options"].as<std::string>(), method_)) {}

void Call::read(std::string_view option, int64_t& value, int64_t least) const {
  if (options_[option].present()) value = options_[option].integer(least, largest_count);
}

void Call::read(std::string_view option, uint64_t& value) const {
  if (options_[option].present()) value = options_[option].integer(0, largest_seed);
}

void Call::read(std::string_view option, float& value, float most) const {
  const double number = options_[option].number_or(value);
  if (number < 0) options_[option].reject("but should not be negative");
  if (number > most) options_[option].reject(fmt::format("but should be at most {}", most));
  value = static_cast<float>(number);
}

ModelSource Call::source() const {
  return {options_["source"].text(), [host = host_](const std::string& file) {
            const Outcome staged = Promise(host.call<Value>("stage", file)).wait();
            if (!staged.fulfilled) throw Error(staged.error);
            std::string name = file;
            std::ranges::replace(name, '/', ' ');
            return staged.value.isTrue() ? std::optional<Path>(name) : std::nullopt;
          }};
}

void Call::throw_if_cancelled() const {
  if (is_cancelled()) fail("{} was cancelled", method_);
}

}  // namespace ingot::web
