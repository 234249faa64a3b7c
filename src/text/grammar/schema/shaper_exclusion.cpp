// The values that fail a constraint, for `not`, `oneOf`, `else` and dependencies.

#include <algorithm>

#include "text/grammar/schema/shaper.h"

namespace ingot::grammar {
namespace {

using Kind = Constraint::Kind;

/// The shape, without a member that each of `overlap` requires, if it would write none of those.
std::optional<Shape> apart_by_members(Shape shape, const std::vector<Shape>& overlap) {
  if (!shape.keeps_to_members()) return std::nullopt;
  for (const Shape& both : overlap) {
    const auto unwritten = std::ranges::find_if(both.members, [&](const Shape::Member& member) {
      const Shape::Member* own = shape.find_member(member.name);
      return member.is_required && (own == nullptr || own->is_absent);
    });
    if (unwritten == both.members.end()) return std::nullopt;
    shape.member(unwritten->name).is_absent = true;
  }
  return shape;
}

}  // namespace

Shaper::Shapes Shaper::exclude(const Shape& shape, const Constraint& constraint, Purpose purpose) {
  const Descent descent(depth_);
  if ((constraint.types & shape.type) == 0) return {};
  switch (constraint.kind) {
    case Kind::never: return {copy(shape)};
    case Kind::all: return exclude_all(shape, constraint, purpose);
    case Kind::one: return exclude_one(shape, constraint, purpose);
    case Kind::negation: return narrow(copy(shape), {{constraint.parts[0]}}, purpose);
    case Kind::any: {
      Shapes shapes = {copy(shape)};
      for (const Constraint* part : constraint.parts)
        shapes = split_each(std::move(shapes), {part, true}, purpose);
      return shapes;
    }
    default: return exclude_keyword(shape, constraint, purpose);
  }
}

Shaper::Shapes Shaper::exclude_all(const Shape& shape, const Constraint& all, Purpose purpose) {
  if (all.parts.size() == 1) return exclude(shape, *all.parts[0], purpose);
  // Most unions are of choices that have nothing in common.
  const Shapes overlap = narrow(copy(shape), {{&all}}, Purpose::proof);
  if (overlap.empty()) return {shape};
  if (purpose == Purpose::writing) {
    if (std::optional<Shape> apart = apart_by_members(shape, overlap)) return {std::move(*apart)};
  }
  Shapes result;
  for (const Constraint* part : all.parts) unite(result, exclude(shape, *part, purpose), budget_);
  return result;
}

/// None of its parts holds, or two do.
Shaper::Shapes Shaper::exclude_one(const Shape& shape, const Constraint& one, Purpose purpose) {
  Shapes result = {copy(shape)};
  for (const Constraint* part : one.parts)
    result = split_each(std::move(result), {part, true}, purpose);
  for (size_t second = 1; second < one.parts.size(); ++second) {
    for (size_t first = 0; first < second; ++first)
      unite(result, narrow(copy(shape), {{one.parts[first]}, {one.parts[second]}}, purpose),
            budget_);
  }
  return result;
}

Shaper::Shapes Shaper::exclude_keyword(const Shape& shape, const Constraint& keyword,
                                       Purpose purpose) {
  Shapes ways;
  const auto way = [&]() -> Shape& { return ways.emplace_back(copy(shape)); };
  const auto fail_member = [&](std::string_view name, const Constraint* value) {
    Shape::Member& member = way().member(name);
    member.is_required = true;
    conjoin(member.value, {value, true});
  };
  switch (keyword.kind) {
    case Kind::count:
      if (keyword.least > 0) way().set_most(keyword.least - 1, keyword);
      if (keyword.most != no_limit) way().set_least(keyword.most + 1, keyword);
      break;
    case Kind::listed:
    case Kind::bound:
    case Kind::multiple:
    case Kind::pattern: conjoin(way().tests, {&keyword, true}); break;
    case Kind::required:
      for (const jinja::Value& name : keyword.values) way().member(name.string()).is_absent = true;
      break;
    case Kind::properties:
      for (size_t index = 0; index < keyword.parts.size(); ++index)
        fail_member(keyword.values[index].string(), keyword.parts[index]);
      break;
    case Kind::matching:
    case Kind::additional:
      if (is_always(*keyword.parts[0])) break;
      budget_.spend(shape.weight() * keyword.languages.size());
      for (const Shape::Member& member : shape.members) {
        if (selects(keyword, member.name)) fail_member(member.name, keyword.parts[0]);
      }
      // A member that has no name yet cannot be demanded.
      if (purpose == Purpose::writing ? !shape.keeps_to_members() : !shape.is_closed())
        way().leave_unenforced(keyword);
      break;
    case Kind::leading:
      for (size_t index = 0; index < keyword.parts.size(); ++index) {
        conjoin(way().item(index), {keyword.parts[index], true});
        ways.back().set_least(static_cast<int64_t>(index) + 1, keyword);
      }
      break;
    case Kind::items:
      if (is_always(*keyword.parts[0])) break;
      way().set_least(keyword.least + 1, keyword);
      ways.back().witnesses.push_back({keyword.least, {keyword.parts[0], true}});
      break;
    case Kind::contains:
      conjoin(way().other_items, {keyword.parts[0], true});
      for (Conjunction& item : ways.back().leading) conjoin(item, {keyword.parts[0], true});
      break;
    default:
      // What it already demands cannot fail.
      if (std::ranges::count(shape.tests, Literal{&keyword}) == 0) way().leave_unenforced(keyword);
  }
  std::erase_if(ways, [&](const Shape& each) { return !may_exist(each); });
  return ways;
}

}  // namespace ingot::grammar
