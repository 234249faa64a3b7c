#include "model/importance.h"

#include <cmath>
#include <numeric>
#include <random>

#include "core/error.h"
#include "core/view.h"
#include "ingot/autograd.h"
#include "model/composed_pass.h"
#include "model/decoder.h"
#include "model/placement.h"
#include "ops/quantized/error_metric.h"

namespace ingot {
namespace {

constexpr int64_t window_length = 512;
constexpr int64_t max_windows = 256;
// In units of the median. The rounding of a column with larger inputs, as a few have at a text's
// first token, would be made up for at too great a cost to the others.
constexpr float most_square = 1e4F;

/// How far other inputs may differ from those that were measured.
struct Doubt {
  float correlation;  ///< The share of each that is not relied on.
  float floor;        ///< Added to each column's square, in units of the median.
};

/// Of `count` rows of a text. Another may use a column that this one leaves silent.
Doubt doubt_for_text(int64_t count) {
  return {0.1F + 100 / (200 + static_cast<float>(count)), 0.05F};
}
constexpr Doubt doubt_for_probe{0.4F, 0.2F};

/// From the sums of products for each span. Null if the inputs were all zero, or not finite.
std::shared_ptr<const InputProducts> tempered(std::span<const Tensor> sums, Doubt doubt) {
  InputProducts spans;
  std::vector<float> squares;
  for (const Tensor& sum : sums) {
    const std::vector<float> all = sum.to_floats();
    std::vector<float>& products = spans.emplace_back();
    products.reserve(triangle_start(static_cast<size_t>(sum.size(0))));
    for (int64_t row = 0; row < sum.size(0); ++row) {
      const float* first = &all[static_cast<size_t>(row * sum.size(0))];
      products.insert(products.end(), first, first + row + 1);
      squares.push_back(products.back());
    }
  }
  const double total = std::reduce(squares.begin(), squares.end(), 0.0);
  if (!std::isnormal(static_cast<float>(total))) return nullptr;
  // A few columns often hold most of the total, and most may be silent.
  const auto middle = squares.begin() + std::ssize(squares) / 2;
  std::ranges::nth_element(squares, middle);
  const float typical = std::max(*middle, static_cast<float>(1e-7 * total));
  for (std::vector<float>& products : spans) {
    std::array<float, span_length> scales{};  // Of each column's inputs.
    for (size_t row = 0; triangle_start(row) < products.size(); ++row) {
      float* own = &products[triangle_start(row)];
      scales[row] = 1 / std::sqrt(std::max(typical, own[row] / most_square));
      for (size_t i = 0; i < row; ++i) own[i] *= scales[row] * scales[i] * (1 - doubt.correlation);
      own[row] = own[row] * scales[row] * scales[row] + doubt.floor;
    }
  }
  return std::make_shared<InputProducts>(std::move(spans));
}

/// Sums the products of each weight's inputs.
class InputMeter {
 public:
  void add(const Tensor& weight, const Tensor& x) {
    std::shared_ptr<Sums>& sums = sums_[place_of(weight)];
    if (last_input_.defined() && place_of(x) == place_of(last_input_) &&
        x.shape() == last_input_.shape()) {
      sums = last_sums_;
      return;
    }
    const int64_t width = x.size(-1);
    const Tensor rows = reshape(cast(x, DType::f32), {-1, width});
    if (!sums) sums = std::make_shared<Sums>();
    constexpr auto length = static_cast<int64_t>(span_length);
    sums->resize(static_cast<size_t>((width + length - 1) / length));
    for (int64_t first = 0; Tensor& sum : *sums) {
      const Tensor span = slice(rows, 1, first, std::min(first + length, width));
      const Tensor own = matmul(transpose(span), span);
      sum = sum.defined() ? sum + own : own;
      first += length;
    }
    last_input_ = x;
    last_sums_ = sums;
  }

  /// Moves what was measured of the decoder's weights to `importance`.
  void hand_over(const Decoder& decoder, Doubt doubt, Importance& importance) {
    std::map<const Sums*, std::shared_ptr<const InputProducts>> made;
    for (const auto& [name, weight] : decoder.named_parameters()) {
      const auto found = sums_.find(place_of(weight));
      if (found == sums_.end()) continue;
      const auto [own, is_new] = made.try_emplace(found->second.get());
      if (is_new) own->second = tempered(*found->second, doubt);
      importance[name] = own->second;
    }
    *this = {};
  }

 private:
  using Place = std::pair<const Block*, int64_t>;
  using Sums = std::vector<Tensor>;

  static Place place_of(const Tensor& x) { return {x.view().block.get(), x.view().offset}; }

  std::map<Place, std::shared_ptr<Sums>> sums_;
  Tensor last_input_;  // Held, so that no other takes its place.
  std::shared_ptr<Sums> last_sums_;
};

/// Experts share the importance of their layer's input. What they make of it is not measured.
class MeasuringPass final : public ComposedPass {
 public:
  MeasuringPass(const Tensor& positions, InputMeter& meter)
      : ComposedPass({.positions = positions}), meter_(meter) {}

  ResidualStream leave(const Tensor& sum, const LayerOutput& output, float scale,
                       Site site) override {
    if (output.pending_projection != nullptr)
      meter_.add(output.pending_projection->weight(), output.x);
    return ComposedPass::leave(sum, output, scale, site);
  }

  Projected project(const LayerInput& input, std::span<const Linear> layers) override {
    for (const Linear& layer : layers) meter_.add(layer.weight(), input.x);
    return ComposedPass::project(input, layers);
  }

  Tensor activate(const LayerInput& input, std::span<const Linear> layers,
                  const DenseSpec& spec) override {
    for (const Linear& layer : layers) meter_.add(layer.weight(), input.x);
    return ComposedPass::activate(input, layers, spec);
  }

  LayerOutput mix_experts(const LayerInput& input, const Choices& choices,
                          const ExpertWeights& weights) override {
    if (weights.gate.defined()) meter_.add(weights.gate, input.x);
    meter_.add(weights.up, input.x);
    return ComposedPass::mix_experts(input, choices, weights);
  }

 private:
  InputMeter& meter_;
};

/// One window on its way through a model.
class Reading {
 public:
  Reading(const Decoder& decoder, const std::vector<int32_t>& ids, DType dtype, InputMeter& meter)
      : pass_(positions_for(decoder.devices().front(), ids.size()), meter),
        stream_{decoder.start(
            Tensor::from_ids(decoder.devices().front(), {1, std::ssize(ids)}, ids), dtype, pass_)} {
  }

  void run_layer(const Decoder& decoder, size_t layer) {
    stream_ = decoder.run_layer(layer, std::move(stream_), pass_);
  }

  Tensor finish(const Decoder& decoder) const { return decoder.finish(stream_); }

 private:
  static Tensor positions_for(const Device& device, size_t count) {
    std::vector<int32_t> numbers(count);
    std::iota(numbers.begin(), numbers.end(), 0);
    return Tensor::from_ids(device, {std::ssize(numbers)}, numbers);
  }

  MeasuringPass pass_;
  ResidualStream stream_;
};

/// A vocabulary has its frequent tokens early, so those are drawn more often.
std::vector<int32_t> random_window(const ModelConfig& config) {
  std::mt19937 random(0);
  std::vector<int32_t> ids(static_cast<size_t>(std::min(window_length, config.context)));
  for (int32_t& id : ids) {
    const double share = std::pow(std::ldexp(random(), -32), 4);
    id = static_cast<int32_t>(share * static_cast<double>(config.vocabulary_size));
  }
  if (const int32_t begin = config.begin_token.value_or(-1);
      begin >= 0 && begin < config.vocabulary_size)
    ids.front() = begin;
  return ids;
}

}  // namespace

Importance measure_importance(const Model& model, std::span<const int32_t> ids,
                              std::span<const int32_t> start,
                              const std::function<void(double)>& on_progress) {
  const NoGrad no_grad;
  model.check_ids(ids);
  const Decoder& decoder = model.decoder();
  const int64_t length =
      std::max<int64_t>(std::min(window_length, model.config().context) - std::ssize(start), 1);
  const int64_t all_windows = (std::ssize(ids) + length - 1) / length;
  const int64_t count = std::min(all_windows, max_windows);
  InputMeter meter;
  for (int64_t i = 0; i < count; ++i) {
    on_progress(static_cast<double>(i) / static_cast<double>(count));
    const std::span rest = ids.subspan(static_cast<size_t>(i * all_windows / count * length));
    std::vector<int32_t> window(start.begin(), start.end());
    window.insert(window.end(), rest.begin(),
                  rest.begin() + std::min<int64_t>(length, std::ssize(rest)));
    Reading reading(decoder, window, model.dtype(), meter);
    for (size_t layer = 0; layer < decoder.layer_count(); ++layer)
      reading.run_layer(decoder, layer);
    const Tensor last = reading.finish(decoder);
    if (!std::isfinite(sum(cast(last, DType::f32)).item()))
      fail("the model's activations are not finite. Try --dtype f32.");
    meter.add(decoder.output_weight(), last);
  }
  Importance importance;
  meter.hand_over(decoder, doubt_for_text(std::min<int64_t>(count * length, std::ssize(ids))),
                  importance);
  return importance;
}

Importance probe_importance(const ModelConfig& config, const Device& device,
                            const std::function<Tensor(const ParameterInfo&)>& read,
                            const std::function<void(double)>& on_progress) {
  const NoGrad no_grad;
  const Blueprint blueprint = blueprint_of(config);
  const auto count = static_cast<size_t>(config.layer_count);
  const Tensor nothing = zeros(device, {});
  const auto with_only = [&](std::optional<size_t> layer) {
    return Decoder(blueprint, ParameterSource([&](const ParameterInfo& info) {
                     return layer_of_parameter(info.name, count) == layer
                                ? read(info)
                                : broadcast_to(nothing, info.shape);
                   }));
  };

  Importance importance;
  InputMeter meter;
  const Decoder ends = with_only(std::nullopt);
  Reading reading(ends, random_window(config), DType::f32, meter);
  meter.hand_over(ends, doubt_for_probe, importance);
  for (size_t layer = 0; layer < count; ++layer) {
    on_progress(static_cast<double>(layer) / static_cast<double>(count));
    const Decoder decoder = with_only(layer);
    reading.run_layer(decoder, layer);
    meter.hand_over(decoder, doubt_for_probe, importance);
  }
  meter.add(ends.output_weight(), reading.finish(ends));
  meter.hand_over(ends, doubt_for_probe, importance);
  return importance;
}

}  // namespace ingot
