#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include "formats/json.h"
#include "ingot/speech.h"
#include "ingot/tensor.h"

namespace ingot {

/// Whisper's special tokens, and which token may follow which.
class TokenRules {
 public:
  /// From generation_config.json.
  TokenRules(const JsonValue& settings, int64_t vocabulary_size, const Device& device);

  int32_t start() const { return start_; }
  int32_t end() const { return end_; }
  bool is_multilingual() const { return !languages_.empty(); }

  /// From the logits after the start token.
  std::string detect_language(std::span<const float> logits) const;
  /// What a window's text follows. `earlier` has the ids of the options' prompt.
  std::vector<int32_t> opening(const TranscribeOptions& options,
                               std::span<const int32_t> earlier) const;
  /// For each row of logits, the likeliest token that may follow what its window has written. A
  /// window that has written less than another has ended.
  std::vector<int32_t> choose(const Tensor& logits, std::span<const std::vector<int32_t>> written,
                              bool has_timestamps) const;

  /// Adds the segments that were written for a window, without their texts. Returns the second up
  /// to which they go, where the next window has to start.
  double add_segments(std::span<const int32_t> written, double start, double end,
                      std::vector<Segment>& segments) const;

 private:
  bool is_timestamp(int32_t id) const { return id > no_timestamps_; }
  /// The rules tell no two words apart, so `logits` has only the likeliest, and then the end token
  /// on.
  void keep_timestamps_in_order(std::span<float> logits, std::span<const int32_t> written) const;

  int32_t start_;
  int32_t end_;
  int32_t no_timestamps_;
  int32_t earlier_;
  int64_t latest_first_timestamp_;
  std::map<std::string, int32_t> languages_;
  std::map<std::string, int32_t> tasks_;
  Tensor suppression_;  // -inf or 0 for each token.
  Tensor first_suppression_;
};

}  // namespace ingot
