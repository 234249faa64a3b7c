#pragma once

#include <functional>
#include <map>

#include "core/launch.h"
#include "generate/layout.h"
#include "generate/pass_rows.h"
#include "generate/state_memory.h"
#include "ingot/graph.h"
#include "ingot/sequence.h"
#include "model/fused_pass.h"
#include "ops/collective/peers.h"

namespace ingot {

/// Each function waits for its part of a pass that was queued, and is called at most once.
struct PassResults {
  std::vector<size_t> first_outputs;             ///< For each run, the number of its first draw.
  std::function<std::vector<int32_t>()> tokens;  ///< By those numbers, as are the logits.
  std::function<std::vector<int32_t>()> guesses = {};  ///< If any run wants one.
  std::map<size_t, std::function<std::vector<float>()>> logits = {};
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

  /// What shapes its passes, as the model's weights suggest. Processes that divide a model all take
  /// the first one's, so that they capture alike and sum in one type.
  struct Tuning {
    CachedHeads usual_heads;
    int64_t max_exact_rows = 0;
  };

  /// By which the processes that follow know it.
  using Id = uintptr_t;

  /// The rows of a pass where memory or speed is short.
  static constexpr int64_t modest_step_rows = 512;

  /// Those that suit a model's devices, under a cap on their memory unless that is 0.
  static int64_t usual_step_rows(const Model& model, size_t cap_bytes = 0);
  /// The same for a model that `device` may have to share with others.
  static int64_t spread_step_rows(const ModelConfig& config, const Device& device,
                                  size_t cap_bytes);

  /// A generous bound on the memory that its passes need on a device beside the state.
  static size_t working_bytes(const ModelConfig& config, const Device& device, DType dtype,
                              const Options& options);

  /// There may be fewer snapshots than were asked for, if the device can bind no more.
  Runner(Model model, const Options& options, const std::optional<Tuning>& tuning = {});
  ~Runner();
  Runner(const Runner&) = delete;
  Runner& operator=(const Runner&) = delete;

  const Model& model() const { return model_; }
  const StateLayout& layout() const { return layout_; }
  /// For each branch.
  const std::vector<PagedCache>& states() const { return states_; }

  /// As SamplingTensors describes them.
  void set_counts(int32_t sequence, std::span<const int32_t> counts) const;
  void set_mask(int32_t sequence, std::span<const uint32_t> mask);

  /// Queues one pass. No two runs are of one sequence. If a draw is masked, `set_masks` is called
  /// once the rest of the pass is under way.
  PassResults run(std::span<const SequenceRun> runs, const std::function<void()>& set_masks = {});

  /// Captures the usual passes, and runs some long ones, so that no reply waits for a compiler.
  void warm_up();
  void capture_usual_passes();

 private:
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

  Peers* peers() const;
  /// The start of a packet about this runner.
  Packet packet(Cue cue) const;
  PassRows captured_rows(const PassShape& shape) const;
  PassRows lay_out(std::span<const SequenceRun> runs) const;
  /// 0 without a bank.
  int64_t adapter_tile_count(int64_t row_count) const;
  int64_t split_count(KeyCounts keys) const;
  void write_inputs(std::span<const SequenceRun> runs, const PassRows& rows) const;
  /// Of a pass that can be captured, they lie where every such pass reads them.
  TokenTraits traits_for(const PassRows& rows) const;
  Tensor words(int64_t start, int64_t count, int64_t width) const;
  DType dtype_for(int64_t row_count) const;
  Tensor output_logits(const PassRows& rows, const Tensor& hidden_states) const;
  void draw(const Tensor& logits, int64_t draws_start, const Tensor& tokens) const;
  /// Returns the logits, if any row draws.
  Tensor queue(const PassRows& rows, const TokenTraits& traits) const;
  const Captured& captured(const PassRows& rows);

  Model model_;
  Options options_;
  StateLayout layout_;
  int64_t max_captured_rows_;
  Tuning tuning_;
  PageTables tables_;
  std::vector<PagedCache> states_;
  Tensor inputs_;  // All that describes a pass, so that one upload carries it.
  Tensor axes_;    // For a model that has them.
  SamplingTensors sampling_;
  Tensor guesses_;                     // As the tokens, where there is a multi-token head.
  std::vector<int32_t> last_outputs_;  // For each sequence, the number of its latest draw.
  std::map<int32_t, std::vector<uint32_t>> masks_;    // By sequence, as the device has them.
  const std::function<void()>* set_masks_ = nullptr;  // During `run`.
  std::map<PassShape, Captured> graphs_;
};

}  // namespace ingot
