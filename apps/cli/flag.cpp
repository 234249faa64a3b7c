#include "flag.h"

#include <fmt/format.h>

#include <charconv>
#include <optional>
#include <sstream>

namespace ingot::cli {
namespace {

template <typename Number>
std::optional<Number> parse(const std::string& text) {
  Number number{};
  const auto result = std::from_chars(text.data(), text.data() + text.size(), number);
  if (result.ec != std::errc() || result.ptr != text.data() + text.size()) return std::nullopt;
  return number;
}

}  // namespace

Flags operator+(Flags first, const Flags& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

Flag required(Flag flag) {
  flag.is_required = true;
  return flag;
}

Flag repeatable(Flag flag) {
  flag.repeats = Repeats::joined;
  return flag;
}

Flag only_once(Flag flag) {
  flag.repeats = Repeats::refused;
  return flag;
}

Flags watched(Flags flags, const std::function<void(const std::string&)>& before) {
  for (Flag& flag : flags) {
    flag.apply = [before, name = flag.name, apply = flag.apply](const std::string& value) {
      before(name);
      apply(value);
    };
  }
  return flags;
}

Flag switch_flag(std::string name, bool& target, std::string help) {
  return {std::move(name), "", std::move(help), [&target](const std::string&) { target = true; }};
}

void reject_value(const std::string& name, const std::string& wanted, const std::string& value) {
  throw UsageError(
      fmt::format("{} takes {}, not {:?}", name.substr(name.rfind(',') + 1), wanted, value));
}

int64_t parse_count(const std::string& name, const std::string& value, int64_t least) {
  const auto count = parse<int64_t>(value);
  if (count && *count >= least && *count <= max_count) return *count;
  reject_value(name, fmt::format("a whole number from {} to {}", least, max_count), value);
}

double parse_number(const std::string& name, const std::string& value, double least, double most) {
  const auto number = parse<double>(value);
  if (number && *number >= least && *number <= most) return *number;
  reject_value(name,
               most == unbounded ? fmt::format("a number of at least {}", least)
                                 : fmt::format("a number from {} to {}", least, most),
               value);
}

std::vector<std::string> split_at_commas(const std::string& value) {
  std::vector<std::string> fields;
  std::istringstream list(value + ",");
  for (std::string field; std::getline(list >> std::ws, field, ',');) fields.push_back(field);
  return fields;
}

Flag seed_flag(uint64_t& target, std::string help) {
  return {"--seed", "N", std::move(help), [&target](const std::string& value) {
            const auto seed = parse<uint64_t>(value);
            if (!seed) reject_value("--seed", "a whole number of at least 0", value);
            target = *seed;
          }};
}

}  // namespace ingot::cli
