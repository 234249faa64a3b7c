#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "ingot/device.h"
#include "ingot/dtype.h"
#include "ingot/media.h"
#include "ingot/model_source.h"
#include "ingot/tokenizer.h"

namespace ingot {

struct TranscribeOptions {
  std::string language = {};    ///< Such as "en". Empty detects it, in the first 30 seconds.
  bool translates = false;      ///< Into English.
  bool has_timestamps = false;  ///< Without them, a segment is a whole window.
  std::string prompt = {};  ///< What might have been said before, which guides spelling and style.
  int64_t batch = 0;        ///< Windows that are decoded together. 0 suits the device.
  /// Is called before each token of a batch, with the share of the windows that are done. It may
  /// throw.
  std::function<void(double share)> on_progress = {};
};

struct Segment {
  double start = 0;  ///< In seconds.
  double end = 0;
  std::string text;
  std::vector<int32_t> ids;  ///< Of the text.
};

struct Transcript {
  std::string text;
  std::string language;
  double seconds = 0;
  std::vector<Segment> segments;
};

/// Whisper, decoded greedily. A recording of over 30 seconds is cut where it is quietest, into
/// windows of 20 to 30. One thread uses it at a time.
class Transcriber {
 public:
  /// Whether the source is such a model.
  static bool suits(const ModelSource& source);

  Transcriber(const ModelSource& source, const Device& device, DType dtype = DType::f32);

  /// Throws if `operator()` would for these options. Any thread may call this.
  void check(const TranscribeOptions& options) const;
  Transcript operator()(const Sound& sound, const TranscribeOptions& options = {}) const;

  const Tokenizer& tokenizer() const;

 private:
  struct State;
  std::shared_ptr<const State> state_;
};

/// Subtitles, in which a segment's text stays text.
std::string to_srt(const Transcript& transcript);
std::string to_vtt(const Transcript& transcript);

}  // namespace ingot
