#include "memory_need.h"

#include <algorithm>
#include <functional>
#include <ranges>

#include "model/gguf_mix.h"

namespace ingot::cli {
namespace {

// A model that has room for fewer tokens than this is of little use.
constexpr int64_t least_useful_context = 2048;
// Of the memory that the weights leave. The rest is for the activations.
constexpr double cache_share = 0.8;

size_t held_bytes(const TensorOutline& parameter, const Holding& holding) {
  return ingot::held_bytes(parameter, holding.dtype, holding.fp8_weights, holding.device);
}

/// Below 8 bits, the types with short blocks lose more for their size.
bool is_usual(const TypeMix& mix) {
  return mix.dtype == DType::q8_0 || block_length(mix.dtype) > block_length(DType::q8_0);
}

}  // namespace

size_t weight_bytes(const ModelOutline& model, const Holding& holding) {
  size_t total = 0;
  for (const TensorOutline& parameter : model.parameters) total += held_bytes(parameter, holding);
  return total;
}

size_t cache_bytes(const ModelOutline& model, DType dtype, int64_t token_count) {
  size_t total = 0;
  for (const StateSpec& state : model.states) {
    if (const auto* tokens = std::get_if<TokenState>(&state)) {
      const int64_t length =
          tokens->window > 0 ? std::min(tokens->window, token_count) : token_count;
      total += size_of(dtype, 2 * length * tokens->key_head_count * tokens->head_size);
    } else if (const auto* sequence = std::get_if<SequenceState>(&state)) {
      total += size_of(DType::f32, sequence->float_count);
    }
  }
  return total;
}

size_t training_bytes(const ModelOutline& model) {
  size_t total = 0;
  for (const TensorOutline& parameter : model.parameters)
    total += 4 * size_of(DType::f32, element_count(parameter.shape));
  return total;
}

Fit fit_of(const ModelOutline& model, const Holding& holding, size_t free_bytes) {
  Fit fit{.weight_bytes = weight_bytes(model, holding)};
  for (const TensorOutline& parameter : model.parameters) {
    if (held_bytes(parameter, holding) <= holding.device.max_buffer_bytes) continue;
    fit.oversized_tensor = parameter.name;
    return fit;
  }
  if (fit.weight_bytes > free_bytes) return fit;
  const double room_bytes = cache_share * static_cast<double>(free_bytes - fit.weight_bytes);
  const auto lengths = std::views::iota(int64_t{1}, model.config.context + 1);
  const auto has_room = [&](int64_t length) {
    return static_cast<double>(cache_bytes(model, holding.dtype, length)) <= room_bytes;
  };
  fit.context =
      static_cast<int64_t>(std::ranges::partition_point(lengths, has_room) - lengths.begin());
  fit.fits = fit.context >= std::min(model.config.context, least_useful_context);
  return fit;
}

std::vector<SmallerType> smaller_types(const ModelOutline& model, Holding holding,
                                       size_t free_bytes) {
  const size_t own_bytes = weight_bytes(model, holding);
  holding.fp8_weights = false;
  std::vector<SmallerType> types;
  for (const TypeMix& mix : type_mixes) {
    if (!is_usual(mix)) continue;
    ModelOutline quantized = model;
    assign_types(mix, model.config, quantized.parameters);
    const Fit fit = fit_of(quantized, holding, free_bytes);
    if (fit.weight_bytes < own_bytes) types.push_back({mix.name, fit});
  }
  std::ranges::stable_sort(types, std::greater(),
                           [](const SmallerType& type) { return type.fit.weight_bytes; });
  return types;
}

}  // namespace ingot::cli
