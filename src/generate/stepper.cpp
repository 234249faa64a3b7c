#include "generate/stepper.h"

#include <bit>
#include <cstring>
#include <numeric>

#include "core/dtype.h"
#include "core/error.h"
#include "core/runtime.h"
#include "ingot/autograd.h"
#include "ops/shared/launch.h"

namespace ingot {
namespace {

// Longer chunks fill a GPU better; shorter ones need less memory and finish sooner, which keeps a
// desktop's watchdog quiet and other replies moving.
constexpr size_t chunk_tokens = 512;

constexpr int64_t row_words = 3 + draw_words;

int bits_of(const Model& model, CacheType cache) {
  if (cache == CacheType::q8) return 8;
  return cache == CacheType::automatic && model.dtype() == DType::f32 ? 32 : 16;
}

int64_t slot_words(const Model& model, CacheType cache, int64_t layer) {
  const ModelConfig& config = model.config();
  if (config.kind_of(layer) == LayerKind::convolution) return config.width;
  return cache_slot_words(
      {config.head_count, config.key_value_heads(), config.head_width(), bits_of(model, cache)});
}

/// A GPU captures a step for each count, so there are few of them.
int64_t padded_row_count(const Device& device, int64_t count) {
  if (device.info().is_host || count <= max_fused_rows) return count;
  return count <= 64 ? std::bit_ceil(u32(count)) : divide_up(count, 64) * 64;
}

Tensor row_of(const Tensor& matrix, int64_t row) { return Tensor(matrix.view().select(0, row)); }

Reading start_reading(const Tensor& x) {
  const Binding binding = x.view().binding();
  return x.device().runtime().backend().start_reading(binding.buffer(), binding.offset_bytes,
                                                      binding.size_bytes);
}

}  // namespace

int64_t Stepper::most_pages(const Model& model, CacheType cache) {
  int64_t widest = 1;
  for (int64_t layer = 0; layer < model.config().layer_count; ++layer) {
    widest = std::max(widest, slot_words(model, cache, layer));
  }
  const DeviceInfo& info = model.device().info();
  const size_t limit = std::min(info.max_binding_bytes, info.max_buffer_bytes);
  return static_cast<int64_t>(limit / size_of(DType::i32, widest * page_length)) - 1;
}

// Rows of padding belong to one more sequence, all of which is page 0.
Stepper::Stepper(Model model, const Sizes& sizes) : model_(std::move(model)), sizes_(sizes) {
  const Device& device = model_.device();
  const ModelConfig& config = model_.config();
  if (sizes.context < 1 || sizes.context > config.context) {
    fail("a context of {} tokens does not fit the model's of {}", sizes.context, config.context);
  }
  if (const int64_t most = most_pages(model_, sizes.cache); sizes.page_count > most) {
    fail("{} can hold a KV cache of {} tokens for this model, not {}. Use a smaller --context.",
         device.name(), most * page_length, sizes.page_count * page_length);
  }
  for (int64_t layer = 0; layer < config.layer_count; ++layer) {
    layers_.push_back(Tensor::empty(
        device, {(sizes.page_count + 1) * page_length, slot_words(model_, sizes.cache, layer)},
        config.kind_of(layer) == LayerKind::convolution ? DType::f32 : DType::i32));
  }
  const int64_t most_rows = padded_row_count(device, sizes.max_rows);
  const auto ids = [&](Shape shape) { return Tensor::empty(device, std::move(shape), DType::i32); };
  tables_ =
      zeros(device, {sizes.sequence_count + 1, divide_up(sizes.context, page_length)}, DType::i32);
  inputs_ = ids({most_rows * row_words});
  sampling_ = {.counts = ids({sizes.sequence_count, sizes.choice_count}),
               .masks = ids({sizes.sequence_count, divide_up(sizes.choice_count, 32)}),
               .tokens = ids({most_rows})};
}

void Stepper::set_pages(int32_t sequence, size_t first, std::span<const int32_t> pages) const {
  const auto begin = static_cast<int64_t>(first);
  slice(row_of(tables_, sequence), 0, begin, begin + std::ssize(pages)).write_ids(pages);
}

void Stepper::set_counts(int32_t sequence, std::span<const int32_t> counts) const {
  row_of(sampling_.counts, sequence).write_ids(counts);
}

void Stepper::set_mask(int32_t sequence, std::span<const uint32_t> mask) const {
  row_of(sampling_.masks, sequence).write_bytes(std::as_bytes(mask));
}

Tensor Stepper::hidden_states(const Tensor& ids, const CachePlaces& places) const {
  // A few rows cost only the reading of the weights, so they may as well be exact.
  const bool is_exact = ids.element_count() <= max_fused_rows;
  const CachePass pass{layers_, bits_of(model_, sizes_.cache), places,
                       is_exact ? DType::f32 : model_.dtype()};
  return model_.hidden_states(reshape(ids, {1, -1}),
                              {.positions = row_of(places.places, 0), .cache = &pass});
}

size_t Stepper::read(int32_t sequence, size_t first_position, std::span<const int32_t> ids) const {
  const NoGrad no_grad;
  const auto count = static_cast<int64_t>(std::min(ids.size(), chunk_tokens));
  std::vector<int32_t> words(ids.begin(), ids.begin() + count);
  words.resize(3 * count, sequence);
  std::iota(words.begin() + count, words.end() - count, static_cast<int32_t>(first_position));
  const Tensor inputs = Tensor::from_ids(model_.device(), {3, count}, words);
  hidden_states(row_of(inputs, 0), {.places = slice(inputs, 0, 1, 3),
                                    .tables = tables_,
                                    .run_end = static_cast<int64_t>(first_position) + count});
  return count;
}

Tensor Stepper::queue_step(int64_t row_count, int64_t split_count) const {
  const NoGrad no_grad;
  const Tensor words = reshape(slice(inputs_, 0, 0, row_words * row_count), {row_words, row_count});
  const Tensor hidden = hidden_states(
      feed_tokens(row_of(words, 0), sampling_.tokens),
      {.places = slice(words, 0, 1, 3), .tables = tables_, .split_count = split_count});
  Tensor logits = row_of(model_.logits(hidden), 0);
  SamplingTensors sampling = sampling_;
  sampling.draws = reshape(slice(words, 0, 3, row_words), {row_count, draw_words});
  sample_tokens(slice(logits, 1, 0, sizes_.choice_count), sampling);
  return logits;
}

void Stepper::write_inputs(std::span<const Row> rows, int64_t row_count) const {
  const Row padding{.sequence = static_cast<int32_t>(sizes_.sequence_count)};
  std::vector<int32_t> words(row_words * row_count);
  for (int64_t i = 0; i < row_count; ++i) {
    const Row& row = i < std::ssize(rows) ? rows[i] : padding;
    words[i] = row.id;
    words[row_count + i] = row.position;
    words[2 * row_count + i] = row.sequence;
    std::memcpy(&words[3 * row_count + i * draw_words], &row.draw, sizeof(Draw));
  }
  slice(inputs_, 0, 0, std::ssize(words)).write_ids(words);
}

StepResults Stepper::step(std::span<const Row> rows) {
  const Device& device = model_.device();
  const int64_t row_count = padded_row_count(device, std::ssize(rows));
  const int64_t split_count =
      cache_split_count(device, row_count * model_.config().head_count,
                        std::ranges::max(rows, {}, &Row::position).position + 1);
  write_inputs(rows, row_count);

  Tensor logits;
  if (device.info().is_host && row_count > 1) {
    // Beside the products, queueing takes no time there, and each capture would keep its memory.
    logits = queue_step(row_count, split_count);
  } else {
    auto found = steps_.find({row_count, split_count});
    if (found == steps_.end()) {
      const Graph graph =
          Graph::capture(device, [&] { logits = queue_step(row_count, split_count); });
      found = steps_.emplace(std::pair{row_count, split_count}, Captured{graph, logits}).first;
    }
    found->second.graph.replay();
    logits = found->second.logits;
  }

  StepResults results{[reading = start_reading(sampling_.tokens)] {
    const std::vector<std::byte> bytes = reading();
    std::vector<int32_t> tokens(bytes.size() / sizeof(int32_t));
    std::memcpy(tokens.data(), bytes.data(), bytes.size());
    return tokens;
  }};
  for (int64_t i = 0; i < std::ssize(rows); ++i) {
    if (!rows[i].wants_logits) continue;
    results.logits[i] = [reading = start_reading(row_of(logits, i)), dtype = logits.dtype()] {
      const std::vector<std::byte> bytes = reading();
      std::vector<float> values(bytes.size() / size_of(dtype));
      widen(dtype, bytes.data(), values.data(), values.size());
      return values;
    };
  }
  return results;
}

}  // namespace ingot
