#include "model/importance.h"

#include <cmath>
#include <numeric>

#include "core/error.h"
#include "ingot/autograd.h"
#include "model/composed_pass.h"
#include "model/decoder.h"
#include "ops/reduce/reduce.h"

namespace ingot {
namespace {

constexpr int64_t window_length = 512;
constexpr int64_t max_windows = 256;
// Of the mean. Another text may use a column that this one leaves silent.
constexpr float least_importance = 0.01F;

/// The sums of squares of each weight's inputs.
class Squares {
 public:
  void add(const Tensor& weight, const Tensor& x) {
    const Tensor wide = cast(x, DType::f32);
    const Tensor own = sum_to(wide * wide, {x.size(-1)}, DType::f32);
    Tensor& total = totals_[place_of(weight)];
    total = total.defined() ? total + own : own;
  }

  /// Empty for a weight that multiplied nothing.
  std::vector<float> of(const Tensor& weight) const {
    const auto found = totals_.find(place_of(weight));
    return found != totals_.end() ? found->second.to_floats() : std::vector<float>();
  }

 private:
  using Place = std::pair<const Block*, int64_t>;

  static Place place_of(const Tensor& x) { return {x.view().block.get(), x.view().offset}; }

  std::map<Place, Tensor> totals_;
};

/// Experts share the importance of their layer's input. What they make of it is not measured.
class MeasuringPass final : public ComposedPass {
 public:
  MeasuringPass(const Tensor& positions, Squares& squares)
      : ComposedPass({.positions = positions}), squares_(squares) {}

  ResidualStream leave(const Tensor& sum, const LayerOutput& output, float scale,
                       Site site) override {
    if (output.pending_projection != nullptr)
      squares_.add(output.pending_projection->weight(), output.x);
    return ComposedPass::leave(sum, output, scale, site);
  }

  Projected project(const LayerInput& input, std::span<const Linear> layers) override {
    for (const Linear& layer : layers) squares_.add(layer.weight(), input.x);
    return ComposedPass::project(input, layers);
  }

  Tensor activate(const LayerInput& input, std::span<const Linear> layers,
                  const DenseSpec& spec) override {
    for (const Linear& layer : layers) squares_.add(layer.weight(), input.x);
    return ComposedPass::activate(input, layers, spec);
  }

  LayerOutput mix_experts(const LayerInput& input, const Choices& choices,
                          const ExpertWeights& weights) override {
    if (weights.gate.defined()) squares_.add(weights.gate, input.x);
    squares_.add(weights.up, input.x);
    return ComposedPass::mix_experts(input, choices, weights);
  }

 private:
  Squares& squares_;
};

void read_window(const Model& model, const std::vector<int32_t>& ids, Squares& squares) {
  const Decoder& decoder = model.decoder();
  std::vector<int32_t> numbers(ids.size());
  std::iota(numbers.begin(), numbers.end(), 0);
  const Tensor positions = Tensor::from_ids(model.device(), {std::ssize(ids)}, numbers);
  MeasuringPass pass(positions, squares);
  ResidualStream stream{decoder.start(Tensor::from_ids(model.device(), {1, std::ssize(ids)}, ids),
                                      model.dtype(), pass)};
  for (size_t layer = 0; layer < decoder.layer_count(); ++layer)
    stream = decoder.run_layer(layer, std::move(stream), pass);
  squares.add(decoder.output_weight(), decoder.finish(stream));
  model.device().synchronize();
}

}  // namespace

Importance measure_importance(const Model& model, std::span<const int32_t> ids,
                              std::span<const int32_t> start,
                              const std::function<void(double)>& on_progress) {
  const NoGrad no_grad;
  model.check_ids(ids);
  const int64_t length =
      std::max<int64_t>(std::min(window_length, model.config().context) - std::ssize(start), 1);
  const int64_t all_windows = (std::ssize(ids) + length - 1) / length;
  const int64_t count = std::min(all_windows, max_windows);
  Squares squares;
  for (int64_t i = 0; i < count; ++i) {
    on_progress(static_cast<double>(i) / static_cast<double>(count));
    const std::span rest = ids.subspan(static_cast<size_t>(i * all_windows / count * length));
    std::vector<int32_t> window(start.begin(), start.end());
    window.insert(window.end(), rest.begin(),
                  rest.begin() + std::min<int64_t>(length, std::ssize(rest)));
    read_window(model, window, squares);
  }

  Importance importance;
  for (const auto& [name, weight] : model.named_parameters()) {
    std::vector<float> columns = squares.of(weight);
    const double total = std::reduce(columns.begin(), columns.end(), 0.0);
    if (!std::isfinite(total)) fail("the inputs of {} are not finite. Try --dtype f32.", name);
    if (total == 0) continue;
    const auto mean = static_cast<float>(total / static_cast<double>(columns.size()));
    for (float& column : columns) column = column / mean + least_importance;
    importance[name] = std::move(columns);
  }
  return importance;
}

}  // namespace ingot
