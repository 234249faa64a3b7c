#pragma once

#include <span>
#include <vector>

#include "generate/run.h"
#include "ops/cache/cache.h"
#include "ops/low_rank/chosen_adapters.h"

namespace ingot {

constexpr int64_t run_words = sizeof(StateRun) / sizeof(int32_t);

/// A GPU captures a pass for each count, so there are few of them.
int64_t padded_row_count(int64_t count);

/// What one captured pass has in common with all that replay it.
struct PassShape {
  int64_t count = 0;  ///< Of rows.
  int64_t split_count = 1;
  bool has_masks = false;          ///< It stops before its draws, for the host to set them.
  bool guesses = false;            ///< The multi-token head draws too.
  int64_t adapter_tile_count = 0;  ///< Unless 0, rows have adapters.
  bool has_axes = false;           ///< A picture has shifted some rows' positions.

  auto operator<=>(const PassShape&) const = default;
};

/// Where the runs of a pass lie, and the words that describe them to the device. A captured pass
/// has rows of padding, which belong to one more sequence, all of which is page 0 and slot 0; and
/// every row of it has an output.
struct PassRows : PassShape {
  bool is_captured = false;
  bool has_head = false;
  bool drops_rows = false;  ///< Only the rows with an output go through the end of the last layer.
  int64_t used_count = 0;
  int64_t run_count = 0;
  int64_t output_count = 0;
  std::vector<int64_t> first_rows = {};  ///< For each run, as are the outputs.
  std::vector<size_t> first_outputs = {};
  std::vector<LongRun> long_runs = {};
  int64_t percept_depth = 0;               ///< Unless 0, some rows are those of pictures or sounds.
  std::vector<LongRun> picture_runs = {};  ///< The runs that have such.

  /// Without an output, the first row stands in for one.
  int64_t kept_count() const { return std::max<int64_t>(output_count, 1); }

  // Among the words: each row's id, position and sequence; each output's row, and its draw; the
  // runs; the tiles of adapters; and for a multi-token head each row's next id, and each output's
  // draw of a guess.
  int64_t output_rows_start() const { return 3 * count; }
  int64_t draws_start() const { return output_rows_start() + kept_count(); }
  int64_t runs_start() const { return draws_start() + output_count * draw_words; }
  int64_t tiles_start() const { return runs_start() + run_count * run_words; }
  int64_t next_ids_start() const { return tiles_start() + adapter_tile_count * adapter_tile_words; }
  int64_t guess_draws_start() const { return next_ids_start() + count; }
  int64_t word_count() const {
    return has_head ? guess_draws_start() + output_count * draw_words : next_ids_start();
  }

  /// `last_outputs` has the number of each sequence's latest draw, and ends with the padding's.
  std::vector<int32_t> words(std::span<const SequenceRun> runs,
                             std::span<const int32_t> last_outputs) const;
};

}  // namespace ingot
