#include "generate/state_memory.h"

#include "core/error.h"
#include "model/decoder.h"
#include "ops/shared/launch.h"

namespace ingot {
namespace {

/// The 32-bit words of a token's or a sequence's slot, in whole vectors.
int64_t slot_words(const StateSpec& state, CacheElement element) {
  if (const auto* tokens = std::get_if<TokenState>(&state)) {
    return cache_slot_words({.key_head_count = tokens->key_head_count,
                             .head_size = tokens->head_size,
                             .element = element});
  }
  return std::max<int64_t>(divide_up(std::get<SequenceState>(state).float_count, 4), 1) * 4;
}

/// How many slots of one kind the device can bind for each layer.
template <typename Kind>
int64_t most_slots(const Model& model, CacheType cache) {
  int64_t widest = 1;
  for (const StateSpec& state : model.decoder().states()) {
    if (std::holds_alternative<Kind>(state))
      widest = std::max(widest, slot_words(state, element_of(model, cache)));
  }
  const DeviceInfo& info = model.device().info();
  return static_cast<int64_t>(std::min(info.max_binding_bytes, info.max_buffer_bytes) /
                              size_of(DType::i32, widest));
}

/// One more page or slot takes what padding writes.
Shape slots_shape(const StateSpec& state, CacheElement element, const StateLayout& layout) {
  if (std::holds_alternative<std::monostate>(state)) return {0};
  const auto* tokens = std::get_if<TokenState>(&state);
  return {tokens != nullptr
              ? (layout.pools[layout.pool_of(tokens->window)].page_count + 1) * page_length
              : layout.slot_count + 1,
          slot_words(state, element)};
}

}  // namespace

CacheElement element_of(const Model& model, CacheType cache) {
  if (cache == CacheType::q8 || cache == CacheType::fp8) return {8, cache == CacheType::fp8};
  return {cache == CacheType::automatic && model.dtype() == DType::f32 ? 32 : 16};
}

int64_t most_pages(const Model& model, CacheType cache) {
  return most_slots<TokenState>(model, cache) / page_length - 1;
}

StateSizes fitted(const Model& model, CacheType cache, StateSizes sizes) {
  const std::string& device = model.device().name();
  if (sizes.context < 1 || sizes.context > model.config().context) {
    fail("a context of {} tokens does not fit the model's of {}", sizes.context,
         model.config().context);
  }
  if (const int64_t most = most_pages(model, cache); sizes.page_count > most) {
    fail("{} can hold a KV cache of {} tokens for this model, not {}. Use a smaller --context.",
         device, most * page_length, sizes.page_count * page_length);
  }
  // One slot takes what padding writes, and a sequence that resumes needs a second.
  const int64_t most = most_slots<SequenceState>(model, cache) - 2;
  if (sizes.sequence_count > most) {
    fail("{} can hold the state of {} sequences of this model, not {}", device,
         std::max<int64_t>(most, 0), sizes.sequence_count);
  }
  sizes.snapshot_count = std::min(sizes.snapshot_count, most + 1 - sizes.sequence_count);
  return sizes;
}

size_t state_bytes(const Model& model, CacheType cache, const StateSizes& sizes) {
  const StateLayout layout(model.decoder().states(), sizes);
  int64_t word_count = 0;
  for (const StateSpec& state : model.decoder().states())
    word_count += element_count(slots_shape(state, element_of(model, cache), layout));
  return size_of(DType::i32, word_count);
}

std::vector<PagedCache> allocate_state(const Model& model, CacheType cache,
                                       const StateLayout& layout, std::span<const Tensor> tables) {
  std::vector<PagedCache> states;
  for (const StateSpec& state : model.decoder().states()) {
    PagedCache& own = states.emplace_back();
    const Shape shape = slots_shape(state, element_of(model, cache), layout);
    if (const auto* tokens = std::get_if<TokenState>(&state)) {
      own = {Tensor::empty(model.device(), shape, DType::i32),
             tables[layout.pool_of(tokens->window)]};
    } else if (std::holds_alternative<SequenceState>(state)) {
      own.slots = Tensor::empty(model.device(), shape);
    }
  }
  return states;
}

}  // namespace ingot
