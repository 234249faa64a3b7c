#include <cmath>

#include "kernels/cache_attention.h"
#include "ops/cache/host_slots.h"
#include "ops/shared/simd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/cache/cache_attention_cpu.cpp"
#include <hwy/cache_control.h>
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "ops/shared/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ingot::HWY_NAMESPACE {

// Heads are padded to a multiple of 8.
constexpr hn::CappedTag<float, 8> packs;

/// Bytes are left to be scaled.
template <int Bits, bool IsFp8>
HWY_INLINE auto load_stored(const std::byte* head, size_t i) {
  if constexpr (Bits == 32) {
    return hn::LoadU(packs, reinterpret_cast<const float*>(head) + i);
  } else if constexpr (Bits == 16) {
    const hn::Rebind<hwy::float16_t, decltype(packs)> halves;
    return hn::PromoteTo(packs,
                         hn::LoadU(halves, reinterpret_cast<const hwy::float16_t*>(head) + i));
  } else {
    const hn::Rebind<uint8_t, decltype(packs)> bytes;
    const hn::Rebind<int32_t, decltype(packs)> words;
    const auto values =
        hn::PromoteTo(words, hn::LoadU(bytes, reinterpret_cast<const uint8_t*>(head) + i));
    if constexpr (IsFp8) return hn::GatherIndex(packs, fp8_values().data(), values);
    return hn::Sub(hn::ConvertTo(packs, values), hn::Set(packs, 128));
  }
}

/// The query heads that share one key head. `heads` holds their padded and scaled queries, and then
/// their results.
template <int Bits, bool IsFp8 = false>
void attend(const kernels::AttendInCache& arguments, const HostPlace& place, size_t key_head,
            float* heads, Scratch& scratch) {
  const HostSlots slots(arguments.shape, arguments.cache);
  const kernels::ScoreRule& rule = arguments.rule;
  const size_t window = rule.window != 0 ? rule.window : place.position + 1;
  const size_t first = std::max(place.position + 1, window) - window;
  const size_t size = slots.padded_size;
  const size_t sharing = slots.shape.head_count / slots.shape.key_head_count;
  const size_t value_head = slots.shape.first_value_head + key_head;
  const size_t count = place.position + 1 - first;
  const size_t lanes = hn::Lanes(packs);
  // Slots lie too far apart for the processor to see the next one coming.
  const auto prefetch = [&](size_t token, size_t head) {
    const std::byte* stored = slots.at(place.slot_of(first + std::min(token + 4, count - 1)), head);
    for (size_t i = 0; i < size * Bits / 8; i += 64) hwy::Prefetch(stored + i);
  };

  float* scores = scratch.floats(sharing * count);
  for (size_t token = 0; token < count; ++token) {
    const size_t slot = place.slot_of(first + token);
    const std::byte* key = slots.at(slot, key_head);
    prefetch(token, key_head);
    for (size_t head = 0; head < sharing; ++head) {
      auto sum = hn::Zero(packs);
      for (size_t i = 0; i < size; i += lanes) {
        sum = hn::MulAdd(load_stored<Bits, IsFp8>(key, i),
                         hn::LoadU(packs, heads + head * size + i), sum);
      }
      scores[head * count + token] =
          hn::ReduceSum(packs, sum) * (Bits == 8 ? slots.scale(slot, key_head) : 1);
    }
  }
  for (size_t i = 0; rule.cap != 0 && i < sharing * count; ++i)
    scores[i] = rule.cap * std::tanh(scores[i] / rule.cap);
  for (size_t head = 0; head < sharing; ++head) {
    float* row = scores + head * count;
    const float sink =
        rule.has_sinks ? elements<float>(arguments.sinks)[key_head * sharing + head] : -INFINITY;
    const float maximum = std::max(simd::finite_maximum(row, count), sink);
    const float factor =
        1 / (simd::exp_shifted(row, maximum, row, count) + std::exp(sink - maximum));
    for (size_t token = 0; token < count; ++token) row[token] *= factor;
  }

  std::fill_n(heads, sharing * size, 0);
  for (size_t token = 0; token < count; ++token) {
    const size_t slot = place.slot_of(first + token);
    const std::byte* value = slots.at(slot, value_head);
    prefetch(token, value_head);
    for (size_t head = 0; head < sharing; ++head) {
      const auto weight = hn::Set(
          packs, scores[head * count + token] * (Bits == 8 ? slots.scale(slot, value_head) : 1));
      float* sums = heads + head * size;
      for (size_t i = 0; i < size; i += lanes) {
        hn::StoreU(
            hn::MulAdd(load_stored<Bits, IsFp8>(value, i), weight, hn::LoadU(packs, sums + i)),
            packs, sums + i);
      }
    }
  }
}

void attend_heads(const kernels::AttendInCache& arguments, const HostPlace& place, size_t key_head,
                  float* heads, Scratch& scratch) {
  const kernels::CacheShape& shape = arguments.shape;
  const auto for_bytes = shape.is_fp8 ? attend<8, true> : attend<8>;
  const auto chosen = shape.bits == 32 ? attend<32> : shape.bits == 16 ? attend<16> : for_bytes;
  chosen(arguments, place, key_head, heads, scratch);
}

}  // namespace ingot::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ingot {

HWY_EXPORT(attend_heads);

void kernels::run_on_host(const AttendInCache& arguments, ThreadPool& threads) {
  const CacheShape& shape = arguments.shape;
  const HostSlots slots(shape, arguments.cache);
  const size_t sharing = shape.head_count / shape.key_head_count;
  const size_t size = shape.head_size;
  const size_t task_count = size_t{arguments.row_count} * shape.key_head_count;
  threads.for_each(task_count, 1, [&](size_t task, Scratch& scratch) {
    const HostPlace place(arguments, task / shape.key_head_count);
    float* heads = scratch.floats(sharing * slots.padded_size);
    std::fill_n(heads, sharing * slots.padded_size, 0);
    for (size_t head = 0; head < sharing; ++head) {
      float* query = heads + head * slots.padded_size;
      copy_floats(arguments.queries, (task * sharing + head) * size, size, query);
      for (size_t i = 0; i < size; ++i) query[i] *= arguments.rule.scale;
    }
    HWY_DYNAMIC_DISPATCH(attend_heads)(arguments, place, task % shape.key_head_count, heads,
                                       scratch);
    for (size_t head = 0; head < sharing; ++head) {
      store_floats(arguments.output, (task * sharing + head) * size, size,
                   heads + head * slots.padded_size);
    }
  });
}

}  // namespace ingot
#endif
