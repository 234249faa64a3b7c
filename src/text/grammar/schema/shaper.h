#pragma once

#include <map>

#include "text/grammar/schema/shape.h"

namespace ingot::grammar {

/// Multiplies out the choices of constraints, one level of a value at a time. A constraint that
/// would make too many shapes is left unenforced. Throws Inexpressible once its budget is spent.
class Shaper {
 public:
  explicit Shaper(Budget& budget) : budget_(budget) {}

  /// Together, the values to write.
  std::vector<Shape> shapes_of(const Conjunction& conjunction);

 private:
  using Shapes = std::vector<Shape>;

  /// Shapes that are for a proof hold every valid value, and perhaps more. Those that are for
  /// writing hold only valid ones, and may leave out objects with members that no schema lists.
  enum class Purpose { proof, writing };

  // Each is false only if no value passes.
  bool may_hold(const Conjunction& conjunction);
  bool may_exist(const Shape& shape);

  Shapes narrow(Shape shape, const Conjunction& conjunction, Purpose purpose);
  void flatten(Literal literal, Types type, Conjunction& leaves);
  Shapes split_each(Shapes shapes, Literal literal, Purpose purpose);
  Shapes choose(const Shape& shape, const Constraint& choice, Purpose purpose);

  Shapes exclude(const Shape& shape, const Constraint& constraint, Purpose purpose);
  Shapes exclude_all(const Shape& shape, const Constraint& all, Purpose purpose);
  Shapes exclude_one(const Shape& shape, const Constraint& one, Purpose purpose);
  Shapes exclude_keyword(const Shape& shape, const Constraint& keyword, Purpose purpose);

  Shape copy(const Shape& shape);

  Budget& budget_;
  std::map<Conjunction, bool> verdicts_;
  int depth_ = 0;        // Of the constraints that are being applied within each other.
  int proof_depth_ = 0;  // Of the members whose values are being looked into.
};

/// Counts a level for as long as it lasts. It is an error if that is too deep.
class Descent {
 public:
  explicit Descent(int& depth);
  ~Descent() { --depth_; }
  Descent(const Descent&) = delete;
  Descent& operator=(const Descent&) = delete;

 private:
  int& depth_;
};

/// Adds the shapes that are not there yet.
void unite(std::vector<Shape>& shapes, std::vector<Shape> more, Budget& budget);

}  // namespace ingot::grammar
