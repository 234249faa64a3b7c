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

struct SlotLimit {
  int64_t count;
  std::string device_name;
};

/// How many slots of one kind every layer's device can bind, and the device that binds fewest.
template <typename Kind>
SlotLimit most_slots(const Model& model, CacheType cache) {
  const auto limit_of = [](const Device& device, int64_t word_count) {
    const DeviceInfo& info = device.info();
    return SlotLimit{static_cast<int64_t>(std::min(info.max_binding_bytes, info.max_buffer_bytes) /
                                          size_of(DType::i32, word_count)),
                     info.name};
  };
  SlotLimit least = limit_of(model.device(), 1);
  for (size_t site = 0; const StateSpec& state : model.decoder().states()) {
    const Device& device = model.decoder().state_devices()[site++];
    if (!std::holds_alternative<Kind>(state)) continue;
    const SlotLimit own = limit_of(device, slot_words(state, element_of(model.dtype(), cache)));
    if (own.count < least.count) least = own;
  }
  return least;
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

CacheElement element_of(DType dtype, CacheType cache) {
  if (cache == CacheType::q8 || cache == CacheType::fp8) return {8, cache == CacheType::fp8};
  return {cache == CacheType::automatic && dtype == DType::f32 ? 32 : 16};
}

int64_t most_pages(const Model& model, CacheType cache) {
  return most_slots<TokenState>(model, cache).count / page_length - 1;
}

StateSizes fitted(const Model& model, CacheType cache, StateSizes sizes) {
  if (sizes.context < 1 || sizes.context > model.config().context) {
    fail("a context of {} tokens does not fit the model's of {}", sizes.context,
         model.config().context);
  }
  if (const int64_t most = most_pages(model, cache); sizes.page_count > most) {
    fail("{} can hold a KV cache of {} tokens for this model, not {}. Use a smaller --context.",
         most_slots<TokenState>(model, cache).device_name, most * page_length,
         sizes.page_count * page_length);
  }
  // One slot takes what padding writes, and a sequence that resumes needs a second.
  const auto [slot_count, device] = most_slots<SequenceState>(model, cache);
  const int64_t most = slot_count - 2;
  if (sizes.sequence_count > most) {
    fail("{} can hold the state of {} sequences of this model, not {}", device,
         std::max<int64_t>(most, 0), sizes.sequence_count);
  }
  sizes.snapshot_count = std::min(sizes.snapshot_count, most + 1 - sizes.sequence_count);
  return sizes;
}

size_t state_bytes(const StateSpec& state, CacheElement element, const StateLayout& layout) {
  return size_of(DType::i32, element_count(slots_shape(state, element, layout)));
}

size_t state_bytes_on(const Device& device, const Model& model, CacheType cache,
                      const StateSizes& sizes) {
  const StateLayout layout(model.decoder().states(), sizes);
  size_t total = 0;
  for (size_t site = 0; const StateSpec& state : model.decoder().states()) {
    if (model.decoder().state_devices()[site++] == device)
      total += state_bytes(state, element_of(model.dtype(), cache), layout);
  }
  return total;
}

std::vector<PagedCache> allocate_state(const Model& model, CacheType cache,
                                       const StateLayout& layout, const PageTables& tables) {
  std::vector<PagedCache> states;
  for (const StateSpec& state : model.decoder().states()) {
    const Device& device = model.decoder().state_devices()[states.size()];
    PagedCache& own = states.emplace_back();
    const Shape shape = slots_shape(state, element_of(model.dtype(), cache), layout);
    if (const auto* tokens = std::get_if<TokenState>(&state)) {
      own = {Tensor::empty(device, shape, DType::i32),
             *std::ranges::find(tables[layout.pool_of(tokens->window)], device, &Tensor::device)};
    } else if (std::holds_alternative<SequenceState>(state)) {
      own.slots = Tensor::empty(device, shape);
    }
  }
  return states;
}

}  // namespace ingot
