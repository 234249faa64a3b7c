// The passes that a runner captures, and makes ready ahead of time.

#include "generate/runner.h"

namespace ingot {

const Runner::Captured& Runner::captured(const PassRows& rows) {
  if (const auto found = graphs_.find(rows); found != graphs_.end()) return found->second;
  Tensor logits;
  const auto work = [&] { logits = queue(rows, traits_for(rows)); };
  const Graph graph = graphs_.empty() ? Graph::capture(model_.device(), work)
                                      : graphs_.begin()->second.graph.capture_beside(work);
  return graphs_.emplace(rows, Captured{graph, LogitRows(logits)}).first->second;
}

void Runner::capture_usual_passes() {
  if (peers() != nullptr) peers()->tell([&] { return packet(Cue::capture); });
  const Peers::Commitment commitment(peers());
  const StateSizes& sizes = options_.sizes;
  // The largest first, so that the others find its memory in their pool.
  for (int64_t count = max_captured_rows_; count > 0; --count) {
    if (count != padded_row_count(count)) continue;
    for (int64_t length = 1; length < 2 * sizes.context; length *= 2) {
      const int64_t keys = std::min(length, sizes.context);
      const int64_t splits = split_count({count, keys, count * keys});
      for (const int64_t tile_count : {adapter_tile_count(count), int64_t{0}}) {
        for (const bool guesses : {false, guesses_.defined()}) {
          captured(captured_rows({.count = count,
                                  .split_count = splits,
                                  .guesses = guesses,
                                  .adapter_tile_count = tile_count}));
        }
      }
    }
  }
}

void Runner::warm_up() {
  if (model_.device().info().is_host) return;
  capture_usual_passes();
  const StateSizes& sizes = options_.sizes;
  // The padding's sequence has no state to spoil.
  for (int64_t length = std::min(sizes.step_rows, sizes.context); length > 0; length /= 2) {
    SequenceRun padding{.sequence = static_cast<int32_t>(sizes.sequence_count),
                        .ids = std::vector<int32_t>(length),
                        .draws = std::vector<Draw>(std::min(length, options_.max_draws))};
    for (; padding.adapter <= (model_.adapter_bank() != nullptr ? 1 : 0); ++padding.adapter)
      run({&padding, 1}).tokens();
  }
}

}  // namespace ingot
