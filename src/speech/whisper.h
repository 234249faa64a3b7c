#pragma once

#include <optional>
#include <span>

#include "ingot/graph.h"
#include "media/mel.h"
#include "model/fused_pass.h"
#include "senses/modules.h"
#include "senses/patches.h"

namespace ingot {

/// The two stacks, and what lies around them.
class Whisper {
 public:
  static constexpr int64_t hop_length = 160;

  explicit Whisper(TowerFiles& files);

  /// Of the samples in a window. A timestamp counts in pairs of frames.
  int64_t frame_count() const { return 2 * heard_positions_.size(0); }
  int64_t context() const { return positions_.weight().size(0); }
  int64_t vocabulary_size() const { return tokens_.weight().size(0); }
  const Device& device() const { return tokens_.weight().device(); }

  /// `[frames, bands]`, for at most a window of samples.
  Tensor features_of(std::span<const float> samples) const;
  /// `[windows, positions, width]`, from features of `[windows, frames, bands]`.
  Tensor listen(const Tensor& features) const;

  /// Writes for each of some windows, all at the same pace.
  class Decoding {
   public:
    /// `model` outlives this.
    Decoding(const Whisper& model, const Tensor& heard);

    /// Reads as many ids for each window, and returns for each the f32 logits of the next.
    Tensor append(std::span<const int32_t> ids);
    void restart() { past_ = 0; }

   private:
    Tensor queue(const Tensor& words);

    const Whisper& model_;
    int64_t window_count_;
    int64_t past_ = 0;
    CacheElement element_;
    std::vector<PagedCache> states_;
    Handover handover_;
    // The step that reads one id for each window, with its input and its result.
    std::optional<Graph> step_;
    Tensor step_words_;
    Tensor step_logits_;
  };

 private:
  TowerSizes heard_sizes_;
  int64_t band_count_;
  MelBands mel_;
  NearConvolution first_convolution_;
  NearConvolution second_convolution_;
  Tensor heard_positions_;
  Stack encoder_;
  LayerNorm heard_norm_;

  Embedding tokens_;
  Embedding positions_;
  Stack decoder_;
  LayerNorm norm_;
};

}  // namespace ingot
