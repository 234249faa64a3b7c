#include <algorithm>
#include <bit>
#include <cmath>
#include <utility>

#include "core/error.h"
#include "ingot/autograd.h"
#include "ingot/embed.h"
#include "model/decoder.h"
#include "model/insets.h"
#include "ops/pointwise/pointwise.h"
#include "ops/shared/launch.h"

namespace ingot {
namespace {

// A GPU chooses its kernels for each size of pass, so there are few sizes.
constexpr int64_t gpu_row_unit = 256;

using Passages = std::span<const Passage* const>;

/// f32 `[passages, width]`, from the rows of all.
Tensor pool(const Tensor& rows, Passages passages, Pooling pooling) {
  const int64_t length = pooling == Pooling::mean ? std::ssize(passages.front()->ids) : 1;
  std::vector<int32_t> picks;
  std::vector<float> shares;
  for (int32_t row = 0; const Passage* passage : passages) {
    const size_t end = picks.size() + length;
    for (const float share : pooling_weights(*passage, pooling)) {
      if (share > 0) picks.push_back(row), shares.push_back(share);
      ++row;
    }
    picks.resize(end, picks.back());
    shares.resize(end, 0);
  }
  const Device& device = rows.device();
  const Tensor picked =
      embedding(rows, Tensor::from_ids(device, {std::ssize(passages), length}, picks));
  return sum(picked * Tensor::from_floats(device, {std::ssize(passages), length, 1}, shares), 1);
}

/// How many of the first fill a pass. They are in order of falling length, and pooling pads them to
/// the first.
size_t count_for_pass(Passages passages, int64_t budget) {
  const int64_t most = 2 * budget / std::ssize(passages.front()->ids);
  size_t count = 1;
  for (int64_t total = std::ssize(passages.front()->ids);
       count < passages.size() && std::cmp_less(count, most); ++count) {
    total += std::ssize(passages[count]->ids);
    if (total > budget) break;
  }
  return count;
}

}  // namespace

std::vector<float> pooling_weights(const Passage& passage, Pooling pooling) {
  const int64_t last = std::ssize(passage.ids) - 1;
  const int64_t first = pooling == Pooling::last ? last : std::min(passage.first_pooled, last);
  const int64_t count = pooling == Pooling::mean ? last + 1 - first : 1;
  std::vector<float> weights(passage.ids.size());
  std::fill_n(&weights[first], count, 1 / static_cast<float>(count));
  return weights;
}

void normalize(std::span<float> vector) {
  double squares = 0;
  for (const double value : vector) squares += value * value;
  if (squares == 0) return;
  for (float& value : vector) value = static_cast<float>(value / std::sqrt(squares));
}

Embedder::Embedder(Model model, EmbeddingRules rules)
    : model_(std::move(model)), rules_(std::move(rules)) {
  const Device& device = model_.device();
  for (const auto& [inputs, weight, bias, has_tanh] : rules_.dense_layers) {
    dense_layers_.emplace_back(
        Tensor::from_floats(device, {std::ssize(weight) / inputs, inputs}, weight),
        bias.empty() ? Tensor() : Tensor::from_floats(device, {std::ssize(bias)}, bias));
  }
}

// On the CPU a pass should stay in the cache. A larger model needs fewer rows to fill a GPU.
int64_t Embedder::pass_tokens() const {
  const DeviceInfo& info = model_.device().info();
  if (info.is_host || info.is_software) return 1024;
  const int64_t most = info.cuda_capability > 0 ? 32768 : 8192;
  return std::clamp<int64_t>(
      std::bit_floor(static_cast<uint64_t>((64 << 20) / model_.config().inner_width())), 2048,
      most);
}

Tensor Embedder::finish(const Tensor& pooled) const {
  if (rules_.scores) {
    const Tensor scores = model_.decoder().scores(cast(pooled, model_.dtype()));
    return model_.config().extras.squashes_scores
               ? pointwise(Function::sigmoid, cast(scores, DType::f32))
               : cast(scores, DType::f32);
  }
  Tensor x = pooled;
  for (size_t i = 0; const auto& [weight, bias] : dense_layers_) {
    x = linear(x, weight, bias);
    if (rules_.dense_layers[i++].has_tanh) x = pointwise(Function::tangent, x);
  }
  return x;
}

Tensor Embedder::run(Passages passages) const {
  std::vector<int32_t> ids;
  std::vector<int32_t> positions;
  std::vector<int32_t> types;
  std::vector<Stretch> stretches;
  for (const Passage* passage : passages) {
    stretches.push_back({.length = std::ssize(passage->ids), .first_row = std::ssize(ids)});
    ids.insert(ids.end(), passage->ids.begin(), passage->ids.end());
    for (int32_t i = 0; i < std::ssize(passage->ids); ++i) {
      positions.push_back(i);
      types.push_back(passage->second_start > 0 && i >= passage->second_start ? 1 : 0);
    }
  }
  const Device& device = model_.device();
  const int64_t unit =
      device.info().is_host || device.info().is_software || std::ssize(ids) < gpu_row_unit
          ? 1
          : gpu_row_unit;
  const Shape shape{1, divide_up(std::ssize(ids), unit) * unit};
  const auto on_device = [&](std::vector<int32_t>& words) {
    words.resize(shape[1]);
    return Tensor::from_ids(device, shape, words);
  };
  ForwardOptions options{.example_positions = on_device(positions),
                         .traits = make_traits(model_, shape, model_.dtype(), 0)};
  write_traits(model_, stretches, options.traits);
  if (rules_.scores && model_.config().extras.type_count > 1)
    options.traits.types = on_device(types);
  const Tensor hidden = model_.hidden_states(on_device(ids), options);
  return finish(pool(reshape(hidden, {shape[1], -1}), passages, rules_.pooling));
}

std::vector<float> Embedder::operator()(std::span<const Passage> passages,
                                        int64_t dimensions) const {
  if (dimensions < 0 || dimensions > rules_.width)
    fail("a vector of this model has {} dimensions, and cannot have {}", rules_.width, dimensions);
  std::vector<const Passage*> order;
  for (const Passage& passage : passages) {
    if (passage.ids.empty()) fail("a text with no tokens has no embedding");
    if (std::ssize(passage.ids) > model_.config().context)
      fail("the input has {} tokens and the model's context is {}", passage.ids.size(),
           model_.config().context);
    model_.check_ids(passage.ids);
    order.push_back(&passage);
  }
  std::ranges::stable_sort(order, std::greater(), [](const Passage* it) { return it->ids.size(); });

  const NoGrad no_grad;
  const size_t width = dimensions > 0 ? dimensions : rules_.width;
  std::vector<float> result(passages.size() * width);
  const auto collect = [&](Passages done, const Tensor& vectors) {
    const std::vector<float> values = vectors.to_floats();
    if (!std::ranges::all_of(values, [](float it) { return std::isfinite(it); }))
      fail("the embedding is not finite. Try --dtype f32, or check the model's weights.");
    for (size_t i = 0; i < done.size(); ++i) {
      const std::span row = std::span(result).subspan((done[i] - passages.data()) * width, width);
      std::copy_n(&values[i * rules_.width], width, row.begin());
      if (rules_.normalizes) normalize(row);
    }
  };
  // Reading waits for the device, so several passes are queued before.
  constexpr size_t max_queued = 16;
  std::vector<std::pair<Passages, Tensor>> queued;
  for (Passages rest = order; !rest.empty();) {
    const Passages taken = rest.first(count_for_pass(rest, pass_tokens()));
    queued.emplace_back(taken, run(taken));
    rest = rest.subspan(taken.size());
    if (queued.size() < max_queued && !rest.empty()) continue;
    for (const auto& [done, vectors] : std::exchange(queued, {})) collect(done, vectors);
  }
  return result;
}

std::vector<float> embed(const Model& model, std::span<const int32_t> ids,
                         const EmbedOptions& options) {
  const Passage passage{{ids.begin(), ids.end()}};
  return Embedder(model, {.width = model.config().width,
                          .pooling = options.pooling,
                          .normalizes = options.normalize})({&passage, 1});
}

}  // namespace ingot
