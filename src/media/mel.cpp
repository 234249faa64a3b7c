#include "media/mel.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "ingot/media.h"
#include "ingot/ops.h"
#include "ops/pointwise/pointwise.h"

namespace ingot {
namespace {

constexpr double highest_hertz = Sound::sample_rate / 2.0;

int64_t bin_count(const MelSpec& spec) { return spec.transform_length / 2 + 1; }

double ratio(int64_t part, int64_t whole) {
  return static_cast<double>(part) / static_cast<double>(whole);
}

/// Of a point that lies `share` of the way along the scale.
double hertz_at(double share, bool is_slaneys) {
  if (!is_slaneys) return 700 * (std::pow(1 + highest_hertz / 700, share) - 1);
  // 15 even steps up to 1 kHz, and from there 27 for each factor of 6.4.
  const double step = std::log(6.4) / 27;
  const double mel = share * (15 + std::log(highest_hertz / 1000) / step);
  return mel < 15 ? mel * 1000 / 15 : 1000 * std::exp((mel - 15) * step);
}

std::vector<float> waves_of(const MelSpec& spec) {
  constexpr double turn = 2 * std::numbers::pi;
  std::vector<float> values;
  for (const double phase : {0.0, turn / 4}) {
    for (int64_t bin = 0; bin < bin_count(spec); ++bin) {
      for (int64_t i = 0; i < spec.frame_length; ++i) {
        const double window = (1 - std::cos(turn * ratio(i, spec.frame_length))) / 2;
        values.push_back(static_cast<float>(
            window * std::cos(turn * ratio(bin * i, spec.transform_length) - phase)));
      }
    }
  }
  return values;
}

std::vector<float> triangles_of(const MelSpec& spec) {
  std::vector<float> values;
  for (int64_t band = 0; band < spec.band_count; ++band) {
    const auto corner = [&](int64_t which) {
      return hertz_at(ratio(band + which, spec.band_count + 1), spec.is_slaneys);
    };
    const double low = corner(0);
    const double peak = corner(1);
    const double high = corner(2);
    for (int64_t bin = 0; bin < bin_count(spec); ++bin) {
      const double hertz = highest_hertz * ratio(bin, bin_count(spec) - 1);
      const double height = std::min((hertz - low) / (peak - low), (high - hertz) / (high - peak));
      values.push_back(
          static_cast<float>(std::max(height, 0.0) * (spec.is_slaneys ? 2 / (high - low) : 1)));
    }
  }
  return values;
}

}  // namespace

MelBands::MelBands(const MelSpec& spec, const Device& device)
    : spec_(spec),
      waves_(Tensor::from_floats(device, {2 * bin_count(spec), spec.frame_length}, waves_of(spec))),
      bands_(Tensor::from_floats(device, {spec.band_count, bin_count(spec)}, triangles_of(spec))) {}

Tensor MelBands::operator()(std::span<const float> samples, int64_t frame_count) const {
  // A frame is the start of some hops that follow each other.
  const int64_t hop_count = (spec_.frame_length + spec_.hop_length - 1) / spec_.hop_length;
  std::vector<float> padded((frame_count + hop_count) * spec_.hop_length);
  std::copy_n(samples.begin(), std::min(samples.size(), padded.size()), padded.begin());
  const Tensor hops =
      Tensor::from_floats(waves_.device(), {frame_count + hop_count, spec_.hop_length}, padded);
  std::vector<Tensor> parts;
  parts.reserve(hop_count);
  for (int64_t i = 0; i < hop_count; ++i) parts.push_back(slice(hops, 0, i, i + frame_count));
  const Tensor spectrum = linear(slice(concatenate(parts, 1), 1, 0, spec_.frame_length), waves_);
  const Tensor power = sum(reshape(spectrum * spectrum, {frame_count, 2, -1}), 1);
  return linear(
      spec_.is_slaneys ? power : power * pointwise(Function::inverse_root, power + 1e-30F), bands_);
}

}  // namespace ingot
