#include "text/grammar/schema/numbers.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <optional>

namespace ingot::grammar {
namespace {

using jinja::Value;

/// A magnitude's digits, with no zeros before the whole part or after the fraction.
struct Digits {
  explicit Digits(std::string_view text) {
    const size_t point = std::min(text.find('.'), text.size());
    const size_t first = std::min(text.find_first_not_of("-0"), point);
    whole = text.substr(first, point - first);
    if (point < text.size()) fraction = text.substr(point + 1);
  }

  std::string whole;
  std::string fraction;
};

/// Of what a reader takes. `Reader::after` is given each of a number's characters.
template <typename Reader>
Language read_by(const Reader& reader, Budget& budget) {
  using Key = std::optional<typename Reader::Key>;
  const Key start(std::in_place);
  return Language::explore(start, budget, [&](const Key& key, const auto& lead) {
    for (const char letter : std::string_view(key ? "+-.0123456789" : "")) {
      if (letter == '+' || letter == '-' || letter == '0') lead(letter - 1, Key());
      const bool is_misplaced = (letter == '+' || letter == '-') && key != start;
      lead(letter, is_misplaced ? Key() : reader.after(*key, letter));
    }
    lead(max_code_point, Key());
    return key && reader.takes(*key);
  });
}

int sign_of(int64_t number) { return int{number > 0} - int{number < 0}; }

struct Comparer {
  struct Key {
    bool is_negative = false;
    bool is_in_fraction = false;
    int place = 0;  ///< In its part, and no further than tells it from the bound.
    int order = 0;  ///< Of its magnitude against the bound's, so far.
    auto operator<=>(const Key&) const = default;
  };

  std::optional<Key> after(Key key, char letter) const {
    const auto whole_size = static_cast<int>(bound.whole.size());
    if (letter == '+' || letter == '-') return Key{.is_negative = letter == '-'};
    if (letter == '.') return key.is_in_fraction ? std::nullopt : std::optional(in_fraction(key));
    if (key.is_in_fraction) {
      const bool is_within = key.place < std::ssize(bound.fraction);
      if (key.order == 0)
        key.order = sign_of(letter - (is_within ? bound.fraction[key.place] : '0'));
      key.place = key.order == 0 ? key.place + int{is_within} : 0;
    } else if (key.place >= whole_size) {
      if (key.place > 0 || letter != '0') key = {key.is_negative, false, whole_size + 1, 1};
    } else if (key.place > 0 || letter != '0') {
      if (key.order == 0) key.order = sign_of(letter - bound.whole[key.place]);
      ++key.place;
    }
    return key;
  }

  Key in_fraction(const Key& key) const {
    return {key.is_negative, true, 0, key.place < std::ssize(bound.whole) ? -1 : key.order};
  }

  bool takes(Key key) const {
    if (!key.is_in_fraction) key = in_fraction(key);
    if (key.order == 0 && key.place < std::ssize(bound.fraction)) key.order = -1;
    const int order = key.is_negative == is_negative ? key.order : 1;
    return (key.is_negative ? -order : order) * side >= 0;
  }

  Digits bound;
  bool is_negative;
  int side;
};

/// Counts in units of the divisor's last decimal.
struct Divider {
  struct Key {
    int64_t remainder = 0;
    int decimals = -1;  ///< Until the point.
    auto operator<=>(const Key&) const = default;
  };

  std::optional<Key> after(Key key, char letter) const {
    if (letter == '+' || letter == '-') return Key();
    if (letter == '.') return Key{key.remainder, 0};
    if (key.decimals == decimals) return letter == '0' ? std::optional(key) : std::nullopt;
    return Key{(key.remainder * 10 + (letter - '0')) % units,
               key.decimals + int{key.decimals >= 0}};
  }

  bool takes(Key key) const {
    for (int place = std::max(key.decimals, 0); place < decimals; ++place)
      key.remainder = key.remainder * 10 % units;
    return key.remainder == 0;
  }

  int64_t units;
  int decimals;
};

}  // namespace

std::string decimal_text(const Value& number) {
  if (number.is_integer()) return std::to_string(number.integer());
  if (number.number() == 0) return "0";
  std::array<char, 400> text{};
  return {text.data(), std::to_chars(text.data(), text.data() + text.size(), number.number(),
                                     std::chars_format::fixed)
                           .ptr};
}

Language numbers_from(const Value& bound, int side, Budget& budget) {
  // No text that is short enough lies between a bound beyond these and its stand-in.
  const double magnitude = std::abs(bound.number());
  const double near = std::copysign(std::clamp(magnitude, 1e-33, 1e33), bound.number());
  const Digits digits(decimal_text(bound.is_integer() || magnitude == 0 ? bound : Value(near)));
  return read_by(Comparer{digits, bound.number() < 0, side}, budget);
}

Language multiples_of(const Value& divisor, Budget& budget) {
  const Digits digits(decimal_text(divisor));
  const std::string all = digits.whole + digits.fraction;
  uint32_t units = 0;
  std::from_chars(all.data(), all.data() + all.size(), units);
  if (units == 0 || units > Language::max_states) throw Inexpressible();
  return read_by(Divider{units, static_cast<int>(digits.fraction.size())}, budget);
}

}  // namespace ingot::grammar
