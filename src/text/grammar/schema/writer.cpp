// Values, strings and numbers.

#include "text/grammar/schema/writer.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "core/error.h"
#include "text/grammar/gbnf.h"
#include "text/grammar/regex.h"
#include "text/grammar/schema/numbers.h"
#include "text/jinja/json.h"

namespace ingot::grammar {
namespace {

using jinja::List;
using jinja::Value;
using Kind = Constraint::Kind;

// A double tells apart all the numbers of 15 digits, so none of them is read as a nearby multiple.
constexpr int64_t max_exact_length = 16;
constexpr int max_exponent = 307;

Language syntax(std::string_view pattern) {
  Budget budget(UINT64_MAX);
  return language_of(pattern, budget);
}

/// The nearest number on `side` of a bound, such that a text from there on is also read as beyond.
Value nearest_allowed(const Value& bound, int side, bool is_exclusive, bool is_integer) {
  const double magnitude = std::abs(bound.number());
  if (is_integer && bound.is_integer() && bound.integer() != (side > 0 ? INT64_MAX : INT64_MIN))
    return bound.integer() + (is_exclusive ? side : 0);
  // In this range, the schema's own whole number may have been rounded outwards.
  const bool may_be_rounded = magnitude > 0x1p53 && magnitude <= 0x1p64;
  if (!is_exclusive && !may_be_rounded) return bound;
  return std::nextafter(bound.number(), side * HUGE_VAL);
}

}  // namespace

std::string SchemaWriter::write(const Constraint& root) {
  const std::string name = rule_for({{&root}});
  for (; !unwritten_.empty(); unwritten_.pop_front()) {
    std::vector<std::string> choices;
    for (const Shape& shape : shaper_.shapes_of(unwritten_.front()))
      choices.push_back(write_shape(shape));
    rules_.define(names_[unwritten_.front()], rules_.any_of(choices));
  }
  return name;
}

std::string SchemaWriter::rule_for(const Conjunction& conjunction) {
  Conjunction plain;
  for (const Literal& literal : conjunction) conjoin(plain, literal);
  if (plain.empty()) return "value";
  const auto [entry, is_new] = names_.try_emplace(plain);
  if (is_new) {
    entry->second = rules_.new_name();
    unwritten_.push_back(plain);
  }
  return entry->second;
}

void SchemaWriter::leave_unenforced(const Constraint& constraint) {
  ++failure_count_;
  if (reported_.insert(&constraint).second) unenforced_.push_back(&constraint);
}

std::string SchemaWriter::write_shape(const Shape& shape) {
  for (const Constraint* constraint : shape.unenforced) leave_unenforced(*constraint);
  if (shape.least.count > max_repetitions) {
    fail("the schema's {} at {} needs a count above {}", shape.least.source->keyword,
         shape.least.source->place, max_repetitions);
  }
  switch (shape.type) {
    case object_type: return write_object(shape);
    case array_type: return write_array(shape);
    case true_type: return R"("true")";
    case false_type: return R"("false")";
    case null_type: return "null";
    default: return write_scalar(shape);
  }
}

/// Values that a schema lists outrank its format.
std::optional<List> SchemaWriter::listed_values(const Shape& shape) {
  std::optional<List> values = shape.listed_values(true);
  if (!values || !values->empty()) return values;
  for (const auto& [test, is_negated] : shape.tests) {
    if (test->kind == Kind::format) leave_unenforced(*test);
  }
  return shape.listed_values(false);
}

std::string SchemaWriter::write_scalar(const Shape& shape) {
  if (const std::optional<List> values = listed_values(shape)) {
    std::vector<std::string> choices;
    for (const Value& value : *values) choices.push_back(literal_gbnf(jinja::to_json(value)));
    return rules_.any_of(choices);
  }
  std::string key = fmt::format("{} {} {}", int{shape.type}, shape.least.count, shape.most.count);
  for (const auto& [test, is_negated] : shape.tests) {
    key += fmt::format(" {} {} {} {} {}", is_negated, test->side, test->is_exclusive,
                       fmt::ptr(test->languages.empty() ? nullptr : test->languages[0]),
                       Value(test->values).repr());
  }
  if (const auto found = scalars_.find(key); found != scalars_.end()) return found->second;
  const size_t failure_count = failure_count_;
  std::string rule = shape.type == string_type ? write_string(shape) : write_number(shape);
  // What is not enforced has to be reported at each of its places.
  if (failure_count_ == failure_count) scalars_[key] = rule;
  return rule;
}

SchemaWriter::Strings SchemaWriter::strings_of(const Shape& shape) {
  Strings strings = {.most = shape.most.count};
  const auto narrow = [&](const Constraint& test, const auto& make_language) {
    try {
      Language both = strings.language.intersection(make_language(), budget_);
      // A pattern beside a format often spells out another idea of it, such as a time with no zone.
      if (test.kind == Kind::format &&
          both.distances()[0] > std::min<int64_t>(strings.most, max_room))
        throw Inexpressible();
      strings.language = std::move(both);
      if (test.kind == Kind::format) strings.most = std::min(strings.most, test.most);
    } catch (const Inexpressible&) {
      leave_unenforced(test);
    }
  };
  const auto of_values = [&](const List& values) {
    std::vector<std::string_view> words;
    for (const Value& value : values) words.emplace_back(value.string());
    return Language::of_words(words, budget_);
  };
  if (shape.least.count > 0)
    narrow(*shape.least.source,
           [&] { return Language::at_least_as_long(shape.least.count, budget_); });
  for (const bool is_format : {false, true}) {
    for (const Literal& literal : shape.tests) {
      const Constraint& test = *literal.constraint;
      if ((test.kind == Kind::format) != is_format) continue;
      narrow(test, [&] {
        const Language texts =
            test.kind == Kind::listed ? of_values(test.values) : *test.languages[0];
        return literal.is_negated ? texts.complement() : texts;
      });
    }
  }
  return strings;
}

std::string SchemaWriter::write_string(const Shape& shape) {
  if (!shape.tests.empty()) {
    const Strings strings = strings_of(shape);
    return rules_.texts_of(strings.language, strings.most, true);
  }
  if (shape.least.count == 0 && shape.most.count > max_room) return "string";
  return rules_.rule_for(fmt::format(R"(["] character{{{}}} {} ["])", shape.least.count,
                                     repeated("character", shape.most.count - shape.least.count)));
}

std::string SchemaWriter::write_number(const Shape& shape) {
  const auto is_multiple = [](const Literal& test, bool of_one) {
    if (test.is_negated || test.constraint->kind != Kind::multiple) return false;
    const double divisor = test.constraint->values[0].number();
    return of_one ? divisor == 1 : std::floor(divisor) == divisor;
  };
  if (shape.tests.empty()) return "number";
  if (shape.tests.size() == 1 && is_multiple(shape.tests[0], true)) return "integer";
  const bool is_integer = std::ranges::any_of(
      shape.tests, [&](const Literal& test) { return is_multiple(test, false); });

  static const Language integers = syntax(R"(^(0|-?[1-9]\d*)$)");
  static const Language decimals = syntax(R"(^((0|-?[1-9]\d*)(\.\d+)?|-0\.0*[1-9]\d*)$)");
  Language numbers = is_integer ? integers : decimals;
  int64_t most = max_number_length;
  double low = -HUGE_VAL;
  double high = HUGE_VAL;
  const auto beyond = [&](const Value& bound, int side, bool is_exclusive) {
    const Value nearest = nearest_allowed(bound, side, is_exclusive, is_integer);
    if (side > 0) low = std::max(low, nearest.number());
    if (side < 0) high = std::min(high, nearest.number());
    return numbers_from(nearest, side, budget_);
  };
  bool has_only_bounds = true;
  for (const auto& [test, is_negated] : shape.tests) {
    has_only_bounds &= test->kind == Kind::bound;
    try {
      if (test->kind == Kind::bound) {
        const int side = is_negated ? -test->side : test->side;
        numbers = numbers.intersection(
            beyond(test->values[0], side, test->is_exclusive != is_negated), budget_);
      } else if (test->kind == Kind::multiple) {
        if (!is_integer) most = max_exact_length;
        const Language& multiples = *test->languages[0];
        numbers = numbers.intersection(is_negated ? multiples.complement() : multiples, budget_);
      } else {
        for (const Value& value : test->values) {
          const Language near = beyond(value, 1, true)
                                    .complement()
                                    .intersection(beyond(value, -1, true).complement(), budget_);
          numbers = numbers.intersection(near.complement(), budget_);
        }
      }
    } catch (const Inexpressible&) {
      leave_unenforced(*test);
    }
  }
  std::string plain = rules_.texts_of(numbers, most, false);
  if (!has_only_bounds) return plain;
  return rules_.any_of(
      {plain, write_scientific(low, high), R"("-" )" + write_scientific(-high, -low)});
}

/// The positive numbers of the powers of ten that lie wholly within the bounds.
std::string SchemaWriter::write_scientific(double low, double high) {
  // The doubles nearest to the powers, which `pow` need not give.
  const auto power = [](int exponent) { return std::stod(fmt::format("1e{}", exponent)); };
  const auto estimate = [](double bound) {
    return static_cast<int>(std::log10(std::clamp(bound, 1e-307, 1e307)));
  };
  int first = std::max(estimate(low) - 1, -max_exponent);
  int last = estimate(high);
  while (first <= max_exponent && power(first) < low) ++first;
  while (last >= first && power(last + 1) > high) --last;
  if (first > last) return Rules::nothing;
  static const Language any_exponent = syntax(R"(^(\+?00?|[+-]?(0[1-9]|[1-9]\d?\d?))$)");
  try {
    const Language exponents = any_exponent.intersection(numbers_from(first, 1, budget_), budget_)
                                   .intersection(numbers_from(last, -1, budget_), budget_);
    return rules_.rule_for("[1-9] decimals? [eE] " + rules_.texts_of(exponents, no_limit, false));
  } catch (const Inexpressible&) {
    return Rules::nothing;
  }
}

}  // namespace ingot::grammar
