#pragma once

#include <array>
#include <span>
#include <vector>

#include "ingot/model.h"
#include "ingot/percept.h"

namespace ingot {

/// Where the rows of pictures and sounds lie among the tokens of one sequence.
class Insets {
 public:
  /// Rows of one percept that follow each other.
  struct Run {
    int64_t first = 0;  ///< Among the tokens.
    int64_t count = 0;
    size_t percept = 0;
    int64_t first_row = 0;  ///< Among the percept's.

    int64_t end() const { return first + count; }
  };

  Insets() = default;
  /// Throws unless the ids have a placeholder for each row, and no other.
  Insets(std::span<const int32_t> ids, std::vector<Percept> percepts);

  bool empty() const { return runs_.empty(); }
  const std::vector<Run>& runs() const { return runs_; }
  /// The greatest among the percepts that have rows from token `past` on, up to `end`; or 0.
  int64_t depth_within(int64_t past, int64_t end) const;

  /// Gives each row a negative id of its own, so that no prefix is taken for another picture's.
  void disguise(std::span<int32_t> ids) const;
  /// The furthest end up to `end` at which a pass may stop, if a picture's rows see each other.
  int64_t uncut_end(int64_t end) const;

  /// Makes the rows of the tokens from `past` on, and frees the others.
  void hold_from(int64_t past);
  /// They must be held.
  Tensor rows_of(const Run& run) const;

  /// In time, height and width. A picture takes as many positions as its longer side has rows.
  std::array<int32_t, 3> axes_of(int64_t token) const;
  /// The rows of the same picture that follow a token.
  int32_t ahead_of(int64_t token) const;

 private:
  std::vector<Percept> percepts_;
  std::vector<Tensor> rows_;
  std::vector<Run> runs_;
};

/// Neighbouring tokens of one sequence, in a pass.
struct Stretch {
  const Insets* insets = nullptr;  ///< Null for plain text.
  int64_t past = 0;
  int64_t length = 0;
  int64_t first_row = 0;
};

/// Those that a model needs for a pass of `[..., batch, time]`, which has percepts of that depth
/// unless it is 0.
TokenTraits make_traits(const Model& model, const Shape& shape, DType dtype, int64_t depth);
/// Fills those that are present. An encoder's stretches are whole texts.
void write_traits(const Model& model, std::span<const Stretch> stretches,
                  const TokenTraits& traits);

}  // namespace ingot
