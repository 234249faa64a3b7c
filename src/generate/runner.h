#pragma once

#include <functional>
#include <map>

#include "core/launch.h"
#include "generate/layout.h"
#include "generate/run.h"
#include "ingot/graph.h"
#include "ingot/sequence.h"
#include "model/fused_pass.h"

namespace ingot {

/// Each function waits for its part of a pass that was queued, and is called at most once.
struct PassResults {
  std::vector<size_t> first_outputs;             ///< For each run, the number of its first draw.
  std::function<std::vector<int32_t>()> tokens;  ///< By those numbers, as are the logits.
  std::map<size_t, std::function<std::vector<float>()>> logits;
};

/// Generation's side on the device: the state, and passes over it. One of short runs is captured,
/// for each size; all of those share their memory.
class Runner {
 public:
  struct Options {
    StateSizes sizes;
    int64_t max_draws = 1;
    int64_t choice_count = 0;  ///< Ids from here on are padding, and never drawn.
    CacheType cache = CacheType::automatic;
  };

  /// The most pages that the device can bind for one layer.
  static int64_t most_pages(const Model& model, CacheType cache);
  /// The rows of a pass that suit a device.
  static int64_t usual_step_rows(const Device& device);

  /// There may be fewer snapshots than were asked for, if the device can bind no more.
  Runner(Model model, const Options& options);

  const Model& model() const { return model_; }
  const StateLayout& layout() const { return layout_; }

  /// As SamplingTensors describes them.
  void set_counts(int32_t sequence, std::span<const int32_t> counts) const;
  void set_mask(int32_t sequence, std::span<const uint32_t> mask) const;

  /// Queues one pass. No two runs are of one sequence.
  PassResults run(std::span<const SequenceRun> runs);

 private:
  struct Rows;

  /// Where logits lie. It does not keep their memory from the next pass.
  struct LogitRows {
    explicit LogitRows(const Tensor& logits);

    Binding first;
    size_t stride_bytes = 0;
  };

  struct Captured {
    Graph graph;
    LogitRows logits;
  };

  Rows lay_out(std::span<const SequenceRun> runs) const;
  void write_inputs(std::span<const SequenceRun> runs, const Rows& rows) const;
  /// Returns the logits, if any row draws.
  Tensor queue(const Rows& rows) const;
  const Captured& captured(const Rows& rows);

  Model model_;
  Options options_;
  StateLayout layout_;
  int64_t max_captured_rows_;
  std::vector<Tensor> tables_;  // By pool.
  std::vector<PagedCache> states_;
  Tensor inputs_;  // All that describes a pass, so that one upload carries it.
  SamplingTensors sampling_;
  std::vector<int32_t> last_outputs_;  // For each sequence, the number of its latest draw.
  std::map<std::pair<int64_t, int64_t>, Captured> graphs_;  // By their rows and splits.
};

}  // namespace ingot
