#include <bit>
#include <cmath>

#include "kernels/constants/update.h"
#include "kernels/update.h"
#include "ops/optimize/optimize.h"
#include "ops/shared/random_bits.h"

namespace ingot::kernels {
namespace {

using enum optimize::Control;
using namespace slang::update;

static_assert(run_length % code_block == 0);
constexpr uint32_t upper_half = 0xFFFF0000;

/// A run of an update's tensors.
class Stretch {
 public:
  Stretch(const Run& run, const Binding& key, Rounding rounding)
      : run_(run), key_(key), rounding_(rounding) {}

  /// The tensor's own memory where that is f32. Null for one that is absent.
  float* open(const Binding& x) const {
    if (!x.present()) return nullptr;
    float* values = room_for(x, first(), run_.count, run_.scratch);
    if (x.dtype != DType::f32) copy_floats(x, first(), run_.count, values);
    return values;
  }

  void close(const Binding& x, float* values, Rounded what) const {
    if (!x.present() || x.dtype == DType::f32) return;
    const std::array bits = noise(what);
    for (size_t i = 0; i < run_.count; ++i)
      values[i] = std::bit_cast<float>((std::bit_cast<uint32_t>(values[i]) + bits[i]) & upper_half);
    run_.store(x, values);
  }

  std::array<uint16_t, run_length> noise(Rounded what) const {
    const RandomBits random(key_, rounding_.stream);
    std::array<uint16_t, run_length> bits{};
    for (size_t i = 0; i < run_.count; i += 8) {
      const auto pack = static_cast<uint32_t>(rounding_.first_pack + (first() + i) / 8);
      std::ranges::copy(
          std::bit_cast<std::array<uint16_t, 8>>(random.at(pack, static_cast<uint32_t>(what))),
          &bits[i]);
    }
    return bits;
  }

  size_t first() const { return run_.position[3]; }

 private:
  const Run& run_;
  const Binding& key_;
  Rounding rounding_;
};

/// Takes its rates by value, as stores cannot alias locals and the loop then vectorises.
void adamw(AdamWRates rates, const float* control, size_t count, const float* gradients,
           float* means, float* variances, float* weights) {
  const float factor = control[gradient_factor];
  const float rate = control[learning_rate];
  const float mean_scale = 1 / control[mean_correction];
  const float variance_scale = 1 / control[variance_correction];
  for (size_t i = 0; i < count; ++i) {
    const float gradient = gradients[i] * factor;
    const float mean = means[i] += rates.mean_rate * (gradient - means[i]);
    const float variance = variances[i] +=
        rates.variance_rate * (gradient * gradient - variances[i]);
    const float direction =
        mean * mean_scale / (std::sqrt(variance * variance_scale) + rates.epsilon);
    weights[i] -= rate * (rates.decay * weights[i] + direction);
  }
}

/// The means or the deviations of a run, as update.slang codes them.
template <typename Code>
struct Coded {
  static constexpr bool is_mean = std::is_signed_v<Code>;
  static constexpr float largest = is_mean ? largest_mean_code : largest_deviation_code;

  Coded(const Binding& all_codes, const Binding& all_scales, size_t first)
      : codes(elements<Code>(all_codes) + first),
        scales(elements<uint16_t>(all_scales) + 2 * first / code_block + (is_mean ? 0 : 1)) {}

  float scale_of(size_t i) const {
    return std::bit_cast<float>(uint32_t{scales[i / code_block * 2]} << 16);
  }

  void decode(std::span<float> values) const {
    for (size_t i = 0; i < values.size(); ++i)
      values[i] =
          static_cast<float>(codes[i] * std::abs(codes[i])) * (scale_of(i) / (largest * largest));
  }

  void encode(std::span<const float> values, std::span<const uint16_t> noise) const {
    const auto size_of = [](float value) { return std::abs(value); };
    for (size_t i = 0; i < values.size(); i += code_block) {
      const auto block = values.subspan(i, std::min<size_t>(code_block, values.size() - i));
      const float most = std::abs(std::ranges::max(block, {}, size_of));
      scales[i / code_block * 2] = (std::bit_cast<uint32_t>(most) + ~upper_half) >> 16;
    }
    for (size_t i = 0; i < values.size(); ++i) {
      const float square =
          values[i] != 0 ? std::abs(values[i]) / scale_of(i) * largest * largest : 0;
      const float low = std::floor(std::sqrt(square));
      const bool rises =
          static_cast<float>(noise[i]) * (2 * low + 1) < 65536 * (square - low * low);
      const float least = !is_mean && values[i] > 0 ? 1 : 0;
      codes[i] = static_cast<Code>(
          std::copysign(std::clamp(rises ? low + 1 : low, least, largest), values[i]));
    }
  }

  Code* codes;
  uint16_t* scales;
};

}  // namespace

void run_on_host(const AdamwUpdate& step, ThreadPool& threads) {
  const float* control = elements<float>(step.control);
  if (control[gradient_factor] == 0) return;
  for_each_flat_run(threads, step.count, [&](const Run& run) {
    const Stretch own(run, step.key, step.rounding);
    float* means = own.open(step.means);
    float* variances = own.open(step.variances);
    float* weights = own.open(step.weights);
    adamw(step.rates, control, run.count, run.load(step.gradients), means, variances, weights);
    own.close(step.means, means, Rounded::mean);
    own.close(step.variances, variances, Rounded::variance);
    own.close(step.weights, weights, Rounded::weight);
  });
}

void run_on_host(const AdamwUpdateCoded& step, ThreadPool& threads) {
  const float* control = elements<float>(step.control);
  if (control[gradient_factor] == 0) return;
  for_each_flat_run(threads, step.count, [&](const Run& run) {
    const Stretch own(run, step.key, step.rounding);
    const Coded<int8_t> coded_means(step.means, step.scales, own.first());
    const Coded<uint8_t> coded_deviations(step.deviations, step.scales, own.first());
    const std::span means(run.scratch.floats(run.count), run.count);
    const std::span spreads(run.scratch.floats(run.count), run.count);
    float* weights = own.open(step.weights);
    coded_means.decode(means);
    coded_deviations.decode(spreads);
    for (float& spread : spreads) spread *= spread;
    adamw(step.rates, control, run.count, run.load(step.gradients), means.data(), spreads.data(),
          weights);
    for (float& spread : spreads) spread = std::sqrt(spread);
    coded_means.encode(means, own.noise(Rounded::mean));
    coded_deviations.encode(spreads, own.noise(Rounded::variance));
    own.close(step.weights, weights, Rounded::weight);
  });
}

void run_on_host(const SgdUpdate& step, ThreadPool& threads) {
  const float* control = elements<float>(step.control);
  if (control[gradient_factor] == 0) return;
  for_each_flat_run(threads, step.count, [&](const Run& run) {
    const Stretch own(run, step.key, step.rounding);
    const float* gradients = run.load(step.gradients);
    float* velocities = own.open(step.velocities);
    float* weights = own.open(step.weights);
    for (size_t i = 0; i < run.count; ++i) {
      float direction = gradients[i] * control[gradient_factor] + step.decay * weights[i];
      if (velocities != nullptr)
        direction = velocities[i] = direction + step.momentum * velocities[i];
      weights[i] -= control[learning_rate] * direction;
    }
    own.close(step.velocities, velocities, Rounded::mean);
    own.close(step.weights, weights, Rounded::weight);
  });
}

}  // namespace ingot::kernels
