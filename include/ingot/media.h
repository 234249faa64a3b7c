#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

namespace ingot {

/// A picture as a viewer shows it: upright, and on white where it is transparent.
struct Image {
  static constexpr int64_t max_pixels = int64_t{1} << 26;
  static constexpr int64_t max_aspect_ratio = 200;

  /// From JPEG, PNG or WebP. The limits are checked before any pixel is decoded. `name` is for
  /// errors.
  static Image decode(std::string_view bytes, const std::string& name);
  static Image read(const std::filesystem::path& path);

  int64_t width = 0;
  int64_t height = 0;
  std::vector<uint8_t> rgb;  ///< Row by row.
};

/// A recording, with its channels mixed into one.
struct Sound {
  static constexpr int64_t sample_rate = 16000;
  static constexpr int64_t max_seconds = 4 * 60 * 60;

  /// From WAV, FLAC, MP3 or Ogg at any sample rate. One whose header gives more than `most_seconds`
  /// is refused before it is decoded.
  static Sound decode(std::string_view bytes, const std::string& name,
                      int64_t most_seconds = max_seconds);
  static Sound read(const std::filesystem::path& path, int64_t most_seconds = max_seconds);

  double seconds() const { return static_cast<double>(samples.size()) / sample_rate; }

  std::vector<float> samples;
};

}  // namespace ingot
