#pragma once

#include <cstdint>
#include <functional>
#include <limits>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

namespace ingot::cli {

/// A mistake on the command line, which ends the program with status 2.
class UsageError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// What it means to give a flag several values.
enum class Repeats : uint8_t {
  last,     ///< The last one counts, with a warning.
  joined,   ///< All count.
  refused,  ///< One of the user's inputs would be dropped.
};

/// One argument of a command. Flags are applied in the order of their declaration, whatever their
/// order on the command line, so that a later one can override what a preset has set.
struct Flag {
  std::string name;        ///< Such as "-p,--prompt". Without dashes it is positional.
  std::string value_name;  ///< Empty for a switch.
  std::string help;
  std::function<void(const std::string& value)> apply;
  bool is_required = false;
  Repeats repeats = Repeats::last;
};

using Flags = std::vector<Flag>;

Flags operator+(Flags first, const Flags& second);
Flag required(Flag flag);
Flag repeatable(Flag flag);
Flag only_once(Flag flag);
/// Each then calls `before` with its name, whenever it is given.
Flags watched(Flags flags, const std::function<void(const std::string& name)>& before);

// Each of these sets `target`, which has to outlive the flag.

Flag switch_flag(std::string name, bool& target, std::string help);

template <typename Target>
Flag text_flag(std::string name, std::string value_name, Target& target, std::string help) {
  return {std::move(name), std::move(value_name), std::move(help),
          [&target](const std::string& value) { target = value; }};
}

constexpr int64_t max_count = std::numeric_limits<int32_t>::max();

int64_t parse_count(const std::string& name, const std::string& value, int64_t least);
double parse_number(const std::string& name, const std::string& value, double least, double most);

/// The fields of a list, without the spaces after its commas.
std::vector<std::string> split_at_commas(const std::string& value);

/// A whole number from `least` to `max_count`.
template <typename Target>
Flag count_flag(const std::string& name, Target& target, int64_t least, std::string help) {
  return {name, "N", std::move(help),
          [=, &target](const std::string& value) { target = parse_count(name, value, least); }};
}

constexpr double unbounded = std::numeric_limits<float>::max();
/// For shares that may not reach 1.
constexpr double below_one = 0.999999;

/// A number from 0 to `most`.
template <typename Target>
Flag number_flag(const std::string& name, Target& target, double most, std::string help) {
  return {name, "X", std::move(help), [=, &target](const std::string& value) {
            target = static_cast<Target>(parse_number(name, value, 0, most));
          }};
}

Flag seed_flag(uint64_t& target, std::string help);

[[noreturn]] void reject_value(const std::string& name, const std::string& wanted,
                               const std::string& value);

template <typename Value, typename Target>
Flag choice_flag(const std::string& name, Target& target,
                 const std::vector<std::pair<std::string, Value>>& choices, std::string help) {
  std::string names;
  for (const auto& choice : choices) names += (names.empty() ? "" : "|") + choice.first;
  return {name, names, std::move(help), [=, &target](const std::string& value) {
            for (const auto& [choice, meaning] : choices) {
              if (choice != value) continue;
              target = meaning;
              return;
            }
            reject_value(name, names, value);
          }};
}

}  // namespace ingot::cli
