#pragma once

#include <functional>
#include <map>
#include <optional>

#include "ingot/graph.h"
#include "ingot/sequence.h"
#include "models/cache_pass.h"
#include "ops/sample/sample.h"

namespace ingot {

/// One token of one sequence in a step.
struct Row {
  int32_t id = 0;  ///< Or, for the token that row r of the step before drew, -1 - r.
  int32_t position = 0;
  int32_t sequence = 0;
  Draw draw = {};
  bool wants_logits = false;
};

/// Each function waits for its part of a step that was queued, and is called at most once.
struct StepResults {
  std::function<std::vector<int32_t>()> tokens;
  std::map<size_t, std::function<std::vector<float>()>> logits;  ///< By row.
};

/// Generation's side on the device: the KV cache, and a captured step for each size of batch.
class Stepper {
 public:
  struct Sizes {
    int64_t sequence_count = 1;
    int64_t context = 0;
    int64_t page_count = 0;  ///< They are numbered from 1.
    int64_t max_rows = 1;
    int64_t choice_count = 0;  ///< Ids from here on are padding, and never drawn.
    CacheType cache = CacheType::automatic;
  };

  /// The most pages that the device can bind for one layer.
  static int64_t most_pages(const Model& model, CacheType cache);

  Stepper(Model model, const Sizes& sizes);

  const Model& model() const { return model_; }

  /// Gives a sequence its pages, from its `first` one on.
  void set_pages(int32_t sequence, size_t first, std::span<const int32_t> pages) const;
  /// As SamplingTensors describes them.
  void set_counts(int32_t sequence, std::span<const int32_t> counts) const;
  void set_mask(int32_t sequence, std::span<const uint32_t> mask) const;

  /// Reads up to a chunk of one sequence's `ids` into the cache, and returns how many.
  size_t read(int32_t sequence, size_t first_position, std::span<const int32_t> ids) const;

  StepResults step(std::span<const Row> rows);

 private:
  struct Captured {
    Graph graph;
    Tensor logits;
  };

  Tensor queue_step(int64_t row_count, int64_t split_count) const;
  Tensor hidden_states(const Tensor& ids, const CachePlaces& places) const;
  void write_inputs(std::span<const Row> rows, int64_t row_count) const;

  Model model_;
  Sizes sizes_;
  std::vector<Tensor> layers_;
  Tensor tables_;
  Tensor inputs_;  // The rows' ids, positions, sequences and draws, so that one upload carries all.
  SamplingTensors sampling_;
  std::map<std::pair<int64_t, int64_t>, Captured> steps_;  // By their rows and splits.
};

}  // namespace ingot
