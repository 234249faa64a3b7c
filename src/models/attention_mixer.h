#pragma once

#include <optional>
#include <vector>

#include "ingot/attention.h"
#include "ingot/model.h"
#include "models/cache_pass.h"

namespace ingot {

/// Causal self-attention with its projections.
class AttentionMixer : public Module {
 public:
  /// `frequencies` are RoPE's, which all layers share. They are absent without it.
  AttentionMixer(const ModelConfig& config, const ParameterSource& source, uint32_t layer,
                 Tensor frequencies);

  /// All but the last projection. The options' positions must be present.
  Tensor operator()(const LayerInput& input, const ForwardOptions& options) const;
  const Linear& output() const { return output_; }

  /// f32 `[batch, heads, query, key]`.
  Tensor maps(const Tensor& x, const Tensor& positions) const;

 private:
  /// Each `[batch, time, heads, head size]`.
  struct Heads {
    Tensor query;
    Tensor key;
    Tensor value;
  };

  std::vector<Linear> add_projections(const ModelConfig& config, const ParameterSource& source);
  std::optional<RmsNorm> add_head_norm(const ModelConfig& config, const ParameterSource& source);

  /// Normalised and rotated, where the model does that.
  Heads heads_of(const Tensor& x, const Tensor& positions) const;
  Tensor split_heads(const Tensor& rows) const;
  Tensor attend(const Tensor& x, const ForwardOptions& options) const;
  Tensor attend(const LayerInput& input, const CachePass& cache) const;

  uint32_t layer_;
  int64_t head_count_;
  int64_t key_head_count_;
  int64_t head_size_;
  int64_t window_;
  float scale_;
  Tensor frequencies_;
  float amplitude_;
  std::vector<Linear> projections_;  // Query, key and value, or one that gives all three.
  std::optional<RmsNorm> query_norm_;
  std::optional<RmsNorm> key_norm_;
  Linear output_;
};

}  // namespace ingot
