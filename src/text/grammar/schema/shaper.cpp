// Constraints that hold. shaper_exclusion.cpp has those that must not.

#include "text/grammar/schema/shaper.h"

#include <algorithm>

#include "core/error.h"

namespace ingot::grammar {
namespace {

using Kind = Constraint::Kind;

// A matcher follows all the shapes of a value at once, until its text tells them apart.
constexpr size_t max_shapes = 64;
constexpr int max_depth = 128;
// The members that tell a union's choices apart lie near its top.
constexpr int max_proof_depth = 4;

bool offers_choice(const Literal& literal) {
  const Kind kind = literal.constraint->kind;
  return literal.is_negated || kind == Kind::any || kind == Kind::one;
}

bool contradicts_itself(const Conjunction& conjunction) {
  return std::ranges::any_of(conjunction, [&](const Literal& literal) {
    if (!literal.is_negated) return is_never(*literal.constraint);
    return is_always(*literal.constraint) ||
           std::ranges::count(conjunction, Literal{literal.constraint}) > 0;
  });
}

bool have_no_number_between(const Literal& first, const Literal& second) {
  const auto side_of = [](const Literal& bound) {
    return bound.is_negated ? -bound.constraint->side : bound.constraint->side;
  };
  if (side_of(first) <= 0 || side_of(second) >= 0) return false;
  const std::partial_ordering order =
      first.constraint->values[0].compare(second.constraint->values[0]);
  return order > 0 || (order == 0 && (first.constraint->is_exclusive != first.is_negated ||
                                      second.constraint->is_exclusive != second.is_negated));
}

}  // namespace

Descent::Descent(int& depth) : depth_(depth) {
  if (depth_ >= max_depth) {
    fail("the schema is nested more than {} deep, or refers to itself with no value between",
         max_depth);
  }
  ++depth_;
}

void unite(std::vector<Shape>& shapes, std::vector<Shape> more, Budget& budget) {
  for (Shape& shape : more) {
    budget.spend(shapes.size() * (1 + shape.members.size() / 4));
    if (std::ranges::count(shapes, shape) == 0) shapes.push_back(std::move(shape));
  }
}

std::vector<Shape> Shaper::shapes_of(const Conjunction& conjunction) {
  Shapes shapes;
  for (int type = 1; type < all_types; type *= 2)
    unite(shapes, narrow({static_cast<Types>(type)}, conjunction, Purpose::writing), budget_);
  return shapes;
}

Shape Shaper::copy(const Shape& shape) {
  budget_.spend(shape.weight());
  return shape;
}

bool Shaper::may_hold(const Conjunction& conjunction) {
  if (contradicts_itself(conjunction)) return false;
  // A schema by itself is seldom written to be impossible.
  if (conjunction.size() < 2 || proof_depth_ >= max_proof_depth) return true;
  const auto [verdict, is_new] = verdicts_.try_emplace(conjunction, true);
  if (!is_new) return verdict->second;
  const Descent descent(proof_depth_);
  for (int type = 1; type < all_types; type *= 2) {
    if (!narrow({static_cast<Types>(type)}, conjunction, Purpose::proof).empty()) return true;
  }
  return verdict->second = false;
}

bool Shaper::may_exist(const Shape& shape) {
  budget_.spend(shape.weight());
  if (shape.least.count > shape.most.count || contradicts_itself(shape.tests)) return false;
  for (const Literal& first : shape.tests) {
    for (const Literal& second : shape.tests) {
      if (have_no_number_between(first, second)) return false;
    }
  }
  if (const auto values = shape.listed_values(false)) return !values->empty();
  for (int64_t index = 0;
       index < std::min(shape.least.count, std::ssize(shape.leading) + int64_t{1}); ++index) {
    if (!may_hold(index < std::ssize(shape.leading) ? shape.leading[index] : shape.other_items))
      return false;
  }
  int64_t required_count = 0;
  for (const Shape::Member& member : shape.members) {
    if (!member.is_required) continue;
    if (member.is_absent || !may_hold(shape.value_of(member))) return false;
    ++required_count;
  }
  return required_count <= shape.most.count;
}

void Shaper::flatten(Literal literal, Types type, Conjunction& leaves) {
  const Descent descent(depth_);
  const auto& [constraint, is_negated] = literal;
  budget_.spend(1);
  if (constraint->kind == Kind::negation) {
    flatten({constraint->parts[0], !is_negated}, type, leaves);
  } else if (constraint->kind == Kind::all && !is_negated) {
    for (const Constraint* part : constraint->parts) flatten({part}, type, leaves);
  } else if (is_negated || (constraint->types & type) != 0) {
    leaves.push_back(literal);
  }
}

/// What offers no choice comes first, as it narrows the choices, and what is excluded comes last.
Shaper::Shapes Shaper::narrow(Shape shape, const Conjunction& conjunction, Purpose purpose) {
  Conjunction leaves;
  for (const Literal& literal : conjunction) flatten(literal, shape.type, leaves);
  for (const Literal& leaf : leaves) {
    if (offers_choice(leaf)) continue;
    const size_t size = leaf.constraint->values.size() + leaf.constraint->parts.size();
    if (leaf.constraint->kind != Kind::listed)
      budget_.spend(size * (2 + (size + shape.members.size()) / 32) + shape.tests.size());
    if (!shape.add(*leaf.constraint)) return {};
  }
  if (!may_exist(shape)) return {};
  Shapes shapes;
  shapes.push_back(std::move(shape));
  for (const bool is_negated : {false, true}) {
    for (const Literal& leaf : leaves) {
      if (offers_choice(leaf) && leaf.is_negated == is_negated)
        shapes = split_each(std::move(shapes), leaf, purpose);
    }
  }
  return shapes;
}

Shaper::Shapes Shaper::split_each(Shapes shapes, Literal literal, Purpose purpose) {
  const Descent descent(depth_);
  const auto& [constraint, is_negated] = literal;
  const size_t most =
      std::max({max_shapes, shapes.size(), is_negated ? 0 : 4 * constraint->parts.size()});
  Shapes result;
  bool is_given_up = is_negated && budget_.is_half_spent();
  for (size_t index = 0; index < shapes.size() && !is_given_up; ++index) {
    const Shape& shape = shapes[index];
    unite(result,
          is_negated ? exclude(shape, *constraint, purpose) : choose(shape, *constraint, purpose),
          budget_);
    is_given_up = result.size() > most;
  }
  if (!is_given_up) return result;
  const bool adds_members = !is_negated && std::ranges::any_of(result, [&](const Shape& shape) {
    return shape.members.size() > shapes[0].members.size();
  });
  for (Shape& shape : shapes) {
    shape.leave_unenforced(*constraint);
    if (adds_members) shape.lists_properties = false;
  }
  return shapes;
}

Shaper::Shapes Shaper::choose(const Shape& shape, const Constraint& choice, Purpose purpose) {
  Shapes result;
  for (size_t index = 0; index < choice.parts.size(); ++index) {
    Shapes branch = narrow(copy(shape), {{choice.parts[index]}}, purpose);
    if (choice.kind == Kind::one && purpose == Purpose::writing) {
      for (size_t other = 0; other < choice.parts.size() && !branch.empty(); ++other) {
        if (other != index)
          branch = split_each(std::move(branch), {choice.parts[other], true}, purpose);
      }
    }
    // The other branches could add only values that this one has.
    if (std::ranges::count(branch, shape) > 0 && !shape.lists_properties) return {shape};
    unite(result, std::move(branch), budget_);
  }
  return result;
}

}  // namespace ingot::grammar
