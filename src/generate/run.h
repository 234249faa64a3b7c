#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "ops/collective/packet.h"
#include "ops/sample/sample.h"

namespace ingot {

class Insets;

/// Pages that a sequence has taken since its last run.
struct NewPages {
  size_t pool = 0;
  size_t first = 0;  ///< Their place in its table.
  std::vector<int32_t> numbers;
};

/// One sequence's rows in a pass.
struct SequenceRun {
  /// For the first id: the token that the pass before drew for this sequence.
  static constexpr int32_t drawn_token = -1;

  int32_t sequence = 0;
  int64_t past = 0;  ///< The tokens before them.
  std::vector<int32_t> ids;
  std::vector<NewPages> new_pages = {};
  /// The slots of its state before and after. A source of 0 stands for zeros.
  int32_t source = 0;
  int32_t destination = 0;
  int32_t adapter = 0;  ///< Its number in the model's bank, or 0 for none.

  std::vector<Draw> draws = {};  ///< For as many of its last rows.
  bool wants_logits = false;     ///< Of those rows.

  // For a multi-token head:
  int32_t next_id = 0;       ///< What follows the ids, unless that is drawn.
  bool wants_guess = false;  ///< Of the token after each that is drawn.

  const Insets* insets = nullptr;  ///< Null unless its sequence has pictures or sounds.
};

/// For a process that follows another's passes. It has no use for the logits.
void put_runs(Packet& packet, std::span<const SequenceRun> runs);
std::vector<SequenceRun> take_runs(Packet& packet);

}  // namespace ingot
