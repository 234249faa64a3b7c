#include "text/grammar/schema_scalars.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "text/grammar/schema_keywords.h"

namespace ingot::grammar {
namespace {

using jinja::Value;

// A double holds every number of 15 digits.
constexpr double max_digits_value = 1e15 - 1;
constexpr int max_decimals = 6;

// No 29 February, which only some years have.
constexpr std::string_view date_pattern =
    R"([1-9]\d{3}-((0[1-9]|1[0-2])-(0[1-9]|1\d|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31))";
constexpr std::string_view time_pattern =
    R"(([01]\d|2[0-3]):[0-5]\d:[0-5]\d(\.\d{1,6})?(Z|[+-]([01]\d|2[0-3]):[0-5]\d))";

std::string format_pattern(const std::string& name) {
  if (name == "date") return std::string(date_pattern);
  if (name == "time") return std::string(time_pattern);
  if (name == "date-time") return fmt::format("{}T{}", date_pattern, time_pattern);
  if (name == "uuid") return "[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}";
  if (name == "email")
    return R"(\w{1,20}([.+-]\w{1,20}){0,2}@([a-z0-9]{1,20}(-[a-z0-9]{1,20})?\.){1,3}[a-z]{2,12})";
  reject_keyword("format", fmt::format("{:?} is not implemented", name));
}

/// The texts from `low` to `high`, which have digits and a point in the same places.
std::string digits_between(std::string_view low, std::string_view high) {
  if (low.empty()) return "";
  const auto filled = [&](char digit) {
    std::string text(low.substr(1));
    std::ranges::replace_if(text, [](char letter) { return letter != '.'; }, digit);
    return text;
  };
  if (low[0] == high[0])
    return fmt::format("[{}]{}", low[0], digits_between(low.substr(1), high.substr(1)));
  const std::string zeros = filled('0');
  const std::string nines = filled('9');
  const char first = low.ends_with(zeros) ? low[0] : low[0] + 1;
  const char last = high.ends_with(nines) ? high[0] : high[0] - 1;
  std::vector<std::string> choices;
  if (first != low[0]) choices.push_back(digits_between(low, low[0] + nines));
  if (last != high[0]) choices.push_back(digits_between(high[0] + zeros, high));
  if (first <= last) {
    choices.push_back(fmt::format("[{}-{}]", first, last));
    for (const char letter : zeros) choices.back() += letter == '.' ? "[.]" : "[0-9]";
  }
  return fmt::format("({})", fmt::join(choices, "|"));
}

/// Adds the numbers from `low` to `high`, which count units of the last decimal and are not
/// negative.
void add_magnitudes(std::string_view sign, int64_t low, int64_t high, int decimals,
                    std::vector<std::string>& choices) {
  const auto spell = [&](int64_t number) {
    std::string digits = fmt::format("{:0{}}", number, decimals + 1);
    return decimals == 0 ? digits : digits.insert(digits.size() - decimals, ".");
  };
  for (int64_t limit = std::llround(std::pow(10, decimals + 1)); low <= high; limit *= 10) {
    if (low >= limit) continue;
    choices.push_back(
        fmt::format("{}{}", sign, digits_between(spell(low), spell(std::min(high, limit - 1)))));
    low = limit;
  }
}

/// The least count of 1 / `scale` that passes the lower bounds or, with a `sign` of -1, minus the
/// greatest that passes the upper ones. A quotient rounds just as its decimal text does.
int64_t least_passing(const Value& inclusive, const Value& exclusive, double sign, double scale) {
  const double closed = inclusive.is_undefined() ? -INFINITY : sign * inclusive.number();
  const double open = exclusive.is_undefined() ? -INFINITY : sign * exclusive.number();
  double count = std::clamp(std::floor(std::max(closed, open) * scale) - 1, -max_digits_value,
                            max_digits_value + 1);
  while (count <= max_digits_value && (count / scale < closed || count / scale <= open)) ++count;
  return static_cast<int64_t>(count);
}

}  // namespace

std::string repeat_gbnf(std::string_view part, int64_t least, int64_t most) {
  if (most < 0) return fmt::format("({}){{{},}}", part, least);
  return least > most ? "[]" : fmt::format("({}){{{},{}}}", part, least, most);
}

std::string number_gbnf(const Value& schema, bool is_integer) {
  const std::array bounds = {schema["minimum"], schema["exclusiveMinimum"], schema["maximum"],
                             schema["exclusiveMaximum"]};
  if (std::ranges::all_of(bounds, &Value::is_undefined)) return is_integer ? "integer" : "number";
  std::vector<std::string> choices = {"[]"};
  double scale = 1;
  for (int decimals = 0; decimals <= (is_integer ? 0 : max_decimals); ++decimals, scale *= 10) {
    const int64_t low = least_passing(bounds[0], bounds[1], 1, scale);
    const int64_t high = -least_passing(bounds[2], bounds[3], -1, scale);
    add_magnitudes("", std::max<int64_t>(low, 0), high, decimals, choices);
    add_magnitudes("[-]", std::max<int64_t>(-high, 1), -low, decimals, choices);
  }
  return fmt::format("({})", fmt::join(choices, "|"));
}

std::string string_gbnf(const Value& schema) {
  const std::optional<int32_t> least = count_of(schema, "minLength");
  const std::optional<int32_t> most = count_of(schema, "maxLength");
  const Value pattern = schema["pattern"];
  const Value format = schema["format"];
  if (int{least || most} + int{pattern.is_string()} + int{format.is_string()} > 1) {
    reject_keyword(format.is_string() ? "format" : "pattern",
                   "is not implemented beside a length or a pattern");
  }
  return fmt::format(R"(["] {} ["])",
                     pattern.is_string() ? pattern_gbnf(pattern.string())
                     : format.is_string()
                         ? pattern_gbnf("^" + format_pattern(format.string()) + "$")
                         : repeat_gbnf("character", least.value_or(0), most.value_or(-1)));
}

}  // namespace ingot::grammar
