#include "text/grammar/schema/shape.h"

#include <algorithm>
#include <utility>

#include "text/grammar/gbnf.h"
#include "text/grammar/schema/numbers.h"
#include "text/utf8.h"

namespace ingot::grammar {
namespace {

using jinja::Value;
using Kind = Constraint::Kind;

bool passes(const Value& value, const Constraint& test) {
  if (test.kind == Kind::listed) return std::ranges::binary_search(test.values, value, is_before);
  if (test.kind == Kind::multiple) return test.languages[0]->contains(decimal_text(value));
  if (test.kind != Kind::bound) return test.languages[0]->contains(value.string());
  const std::partial_ordering order = value.compare(test.values[0]);
  return order == 0 ? !test.is_exclusive : (order > 0) == (test.side > 0);
}

}  // namespace

bool is_never(const Constraint& constraint) {
  return constraint.kind == Kind::never && constraint.types == all_types;
}

bool is_always(const Constraint& constraint) {
  return constraint.kind == Kind::all && constraint.parts.empty();
}

void conjoin(Conjunction& conjunction, Literal literal) {
  // So that all the references to a schema come to one rule.
  for (int hop = 0; hop < max_nesting; ++hop) {
    if (literal.constraint->kind != Kind::all || literal.constraint->parts.size() != 1) break;
    literal.constraint = literal.constraint->parts[0];
  }
  const bool holds = (literal.is_negated ? is_never : is_always)(*literal.constraint);
  if (!holds && std::ranges::count(conjunction, literal) == 0) conjunction.push_back(literal);
}

bool selects(const Constraint& selector, std::string_view name) {
  const bool matches = std::ranges::any_of(
      selector.languages, [&](const Language* names) { return names->contains(name); });
  if (selector.kind == Kind::matching) return matches;
  const auto text_of = [](const Value& value) { return std::string_view(value.string()); };
  return !matches && !std::ranges::binary_search(selector.values, name, {}, text_of);
}

bool Shape::add(const Constraint& constraint) {
  switch (constraint.kind) {
    case Kind::never: return false;
    case Kind::unenforced: leave_unenforced(constraint); break;
    case Kind::count:
      set_least(constraint.least, constraint);
      set_most(constraint.most, constraint);
      break;
    case Kind::properties:
      lists_properties = true;
      for (size_t index = 0; index < constraint.parts.size(); ++index) {
        Member& named = member(constraint.values[index].string());
        conjoin(named.value, {constraint.parts[index]});
        // Members are written in the order in which they are listed.
        if (!std::exchange(named.is_listed, true))
          std::rotate(&named, &named + 1, members.data() + members.size());
      }
      break;
    case Kind::required:
      for (const Value& name : constraint.values) member(name.string()).is_required = true;
      break;
    case Kind::matching:
    case Kind::additional: selectors.push_back(&constraint); break;
    case Kind::names: conjoin(names, {constraint.parts[0]}); break;
    case Kind::leading:
      for (size_t index = 0; index < constraint.parts.size(); ++index)
        conjoin(item(index), {constraint.parts[index]});
      break;
    case Kind::items:
      if (constraint.least > 0) item(constraint.least - 1);
      for (size_t index = constraint.least; index < leading.size(); ++index)
        conjoin(leading[index], {constraint.parts[0]});
      conjoin(other_items, {constraint.parts[0]});
      break;
    case Kind::contains: witnesses.push_back({0, {constraint.parts[0]}}); break;
    case Kind::unique: unique = &constraint; break;
    default: conjoin(tests, {&constraint});
  }
  return true;
}

void Shape::set_least(int64_t count, const Constraint& source) {
  if (count > least.count) least = {count, &source};
}

void Shape::set_most(int64_t count, const Constraint& source) {
  if (count < most.count) most = {count, &source};
}

void Shape::leave_unenforced(const Constraint& constraint) {
  if (std::ranges::count(unenforced, &constraint) == 0) unenforced.push_back(&constraint);
}

Shape::Member& Shape::member(std::string_view name) {
  const auto found = std::ranges::find(members, name, &Member::name);
  return found != members.end() ? *found : members.emplace_back(Member{name});
}

const Shape::Member* Shape::find_member(std::string_view name) const {
  const auto found = std::ranges::find(members, name, &Member::name);
  return found != members.end() ? &*found : nullptr;
}

Conjunction Shape::value_of(const Member& member) const {
  Conjunction value = member.value;
  for (const Constraint* selector : selectors) {
    if (selects(*selector, member.name)) conjoin(value, {selector->parts[0]});
  }
  return value;
}

bool Shape::keeps_to_members() const {
  const auto asks = [](const Constraint* selector) { return !is_never(*selector->parts[0]); };
  return is_closed() || (lists_properties && least.count <= std::ssize(members) &&
                         std::ranges::none_of(selectors, asks));
}

bool Shape::is_closed() const {
  return std::ranges::any_of(selectors, [](const Constraint* selector) {
    return selector->kind == Kind::additional && selector->languages.empty() &&
           is_never(*selector->parts[0]);
  });
}

uint64_t Shape::weight() const {
  uint64_t pattern_count = 0;
  for (const Constraint* selector : selectors) pattern_count += selector->languages.size();
  uint64_t total = 4 + 2 * leading.size() + tests.size() * tests.size() + unenforced.size();
  for (const Member& member : members)
    total += (1 + member.name.size() / 16) * (1 + pattern_count) + member.value.size() +
             selectors.size();
  for (const auto& [test, is_negated] : tests) {
    for (const Value& value : test->values) total += value.size_bytes() / 32 * tests.size();
  }
  return total;
}

Conjunction& Shape::item(size_t index) {
  if (index >= leading.size()) leading.resize(index + 1, other_items);
  return leading[index];
}

std::optional<jinja::List> Shape::listed_values(bool checks_formats) const {
  const Constraint* shortest = nullptr;
  for (const auto& [test, is_negated] : tests) {
    if (test->kind != Kind::listed || is_negated) continue;
    if (shortest == nullptr || test->values.size() < shortest->values.size()) shortest = test;
  }
  if (shortest == nullptr) return std::nullopt;
  jinja::List values;
  std::ranges::copy_if(shortest->values, std::back_inserter(values), [&](const Value& value) {
    const int64_t length = value.is_string() ? std::ssize(to_code_points(value.string())) : 0;
    return length >= least.count && length <= most.count &&
           std::ranges::all_of(tests, [&](const Literal& test) {
             return (test.constraint->kind == Kind::format && !checks_formats) ||
                    passes(value, *test.constraint) != test.is_negated;
           });
  });
  return values;
}

}  // namespace ingot::grammar
