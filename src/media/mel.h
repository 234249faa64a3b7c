#pragma once

#include <span>
#include <vector>

#include "ingot/tensor.h"

namespace ingot {

struct MelSpec {
  int64_t frame_length = 0;                 ///< In samples, under a Hann window.
  int64_t transform_length = frame_length;  ///< With zeros after the frame.
  int64_t hop_length = 160;
  int64_t band_count = 0;
  /// Slaney's scale, whose bands have equal areas, on the power. Else HTK's, on the magnitude.
  bool is_slaneys = false;
};

/// Takes the spectrum of a sound's frames on a device, in bands from 0 to 8 kHz.
class MelBands {
 public:
  MelBands(const MelSpec& spec, const Device& device);

  /// `[frames, bands]`, for so many frames from the first sample on.
  Tensor operator()(std::span<const float> samples, int64_t frame_count) const;

 private:
  MelSpec spec_;
  Tensor waves_;  // [2 * bins, frame length]: the cosines and then the sines, under the window.
  Tensor bands_;  // [bands, bins]
};

}  // namespace ingot
