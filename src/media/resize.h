#pragma once

#include <vector>

#include "ingot/media.h"

namespace ingot {

enum class Filter : uint8_t { bilinear, bicubic };

/// What one place of a resized row takes from the old one.
struct FilterTaps {
  int64_t first = 0;
  std::vector<double> weights;
};

/// For each new place. In shrinking, the filter widens to cover every old one.
std::vector<FilterTaps> filter_taps(int64_t old_size, int64_t new_size, Filter filter);

/// It rounds as torchvision does, so a model sees the very bytes that transformers gives it.
Image resized(Image image, int64_t width, int64_t height, Filter filter);
Image cropped(const Image& image, int64_t left, int64_t top, int64_t width, int64_t height);

}  // namespace ingot
