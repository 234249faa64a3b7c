#include "media/resize.h"

#include <algorithm>
#include <cmath>

namespace ingot {
namespace {

double weight_at(double distance, Filter filter) {
  const double x = std::abs(distance);
  if (filter == Filter::bilinear) return std::max(1 - x, 0.0);
  if (x < 1) return (1.5 * x - 2.5) * x * x + 1;
  return x < 2 ? ((2.5 - 0.5 * x) * x - 4) * x + 2 : 0;
}

/// The bits after the point with which every weight fits 16 in all.
int fraction_bits(const std::vector<FilterTaps>& all) {
  double largest = 0;
  for (const FilterTaps& taps : all) largest = std::max(largest, std::ranges::max(taps.weights));
  int bits = 0;
  while (bits < 22 && std::lround(std::ldexp(largest, bits + 1)) < 1 << 15) ++bits;
  return bits;
}

std::vector<uint8_t> resized_rows(const Image& image, int64_t height, Filter filter) {
  const std::vector<FilterTaps> all = filter_taps(image.height, height, filter);
  const int bits = fraction_bits(all);
  const size_t length = 3 * image.width;
  std::vector<uint8_t> result(height * length);
  std::vector<int32_t> sums;
  for (auto next = result.begin(); const auto& [first, weights] : all) {
    sums.assign(length, 1 << (bits - 1));
    for (const uint8_t* row = &image.rgb[first * length]; const double weight : weights) {
      const auto factor = static_cast<int32_t>(std::lround(std::ldexp(weight, bits)));
      for (size_t i = 0; i < length; ++i) sums[i] += factor * row[i];
      row += length;
    }
    next = std::ranges::transform(sums, next, [&](int32_t sum) {
             return std::clamp(sum >> bits, 0, 255);
           }).out;
  }
  return result;
}

Image transposed(const Image& image) {
  constexpr int64_t band = 32;  // Of rows, whose lines stay in the cache.
  Image result{image.height, image.width, std::vector<uint8_t>(image.rgb.size())};
  for (int64_t top = 0; top < image.height; top += band) {
    for (int64_t x = 0; x < image.width; ++x) {
      for (int64_t y = top; y < std::min(top + band, image.height); ++y)
        std::copy_n(&image.rgb[3 * (y * image.width + x)], 3,
                    &result.rgb[3 * (x * image.height + y)]);
    }
  }
  return result;
}

}  // namespace

std::vector<FilterTaps> filter_taps(int64_t old_size, int64_t new_size, Filter filter) {
  const double scale = static_cast<double>(old_size) / static_cast<double>(new_size);
  const double spread = std::max(scale, 1.0);
  const double support = (filter == Filter::bilinear ? 1 : 2) * spread;
  std::vector<FilterTaps> all(new_size);
  for (double place = 0.5; auto& [first, weights] : all) {
    const double centre = scale * place++;
    first = std::max<int64_t>(std::llround(centre - support), 0);
    const int64_t end = std::min<int64_t>(std::llround(centre + support), old_size);
    double total = 0;
    for (int64_t i = first; i < end; ++i)
      total +=
          weights.emplace_back(weight_at((static_cast<double>(i) - centre + 0.5) / spread, filter));
    for (double& weight : weights) weight /= total;
  }
  return all;
}

Image resized(Image image, int64_t width, int64_t height, Filter filter) {
  if (width != image.width)
    image = transposed({image.height, width, resized_rows(transposed(image), width, filter)});
  if (height == image.height) return image;
  return {width, height, resized_rows(image, height, filter)};
}

Image cropped(const Image& image, int64_t left, int64_t top, int64_t width, int64_t height) {
  Image result{width, height, std::vector<uint8_t>(3 * width * height)};
  for (int64_t y = 0; y < height; ++y)
    std::copy_n(&image.rgb[3 * ((top + y) * image.width + left)], 3 * width,
                &result.rgb[3 * y * width]);
  return result;
}

}  // namespace ingot
