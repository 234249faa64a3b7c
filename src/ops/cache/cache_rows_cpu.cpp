#include <cmath>

#include "ops/cache/host_slots.h"
#include "ops/shared/simd.h"

const std::array<float, 256>& ingot::fp8_values() {
  static const auto values = [] {
    std::array<float, 256> table{};
    for (int byte = 0; byte < 128; ++byte) {
      const int steps = byte < 8 ? byte : 8 + byte % 8;
      table[byte] = std::ldexp(static_cast<float>(steps), std::max(byte / 8, 1) - 10);
      table[byte + 128] = -table[byte];
    }
    return table;
  }();
  return values;
}

namespace ingot::kernels {
namespace {

constexpr float zero_byte = 128;

DType float_type(const CacheShape& shape) { return shape.bits == 32 ? DType::f32 : DType::f16; }

/// The nearest, and of two as near the even one.
std::byte fp8_of(float value) {
  const auto sizes = std::span(fp8_values()).first(0x7F);
  const float size = std::abs(value);
  auto byte = std::lower_bound(sizes.begin() + 1, sizes.end() - 1, size) - sizes.begin();
  const float lead = (sizes[byte] - size) - (size - sizes[byte - 1]);
  if (lead > 0 || (lead == 0 && byte % 2 == 1)) --byte;
  return static_cast<std::byte>(byte | (std::signbit(value) ? 0x80 : 0));
}

void store_head(const HostSlots& slots, size_t slot, size_t head, const float* values) {
  std::byte* bytes = slots.at(slot, head);
  if (slots.shape.bits != 8) {
    return simd::narrow(float_type(slots.shape), values, bytes, slots.padded_size);
  }
  float peak = 0;
  for (size_t i = 0; i < slots.padded_size; ++i) peak = std::max(peak, std::abs(values[i]));
  const float largest = slots.shape.is_fp8 ? slang::slots::largest_fp8 : slang::slots::largest_q8;
  const float factor = peak > 0 ? largest / peak : 0;
  for (size_t i = 0; i < slots.padded_size; ++i) {
    const float steps = values[i] * factor;
    bytes[i] =
        slots.shape.is_fp8 ? fp8_of(steps) : static_cast<std::byte>(std::lrint(steps + zero_byte));
  }
  slots.scale(slot, head) = peak / largest;
}

void load_head(const HostSlots& slots, size_t slot, size_t head, float* values) {
  const std::byte* bytes = slots.at(slot, head);
  if (slots.shape.bits != 8) {
    return simd::widen(float_type(slots.shape), bytes, values, slots.shape.head_size);
  }
  for (size_t i = 0; i < slots.shape.head_size; ++i) {
    const auto byte = static_cast<uint8_t>(bytes[i]);
    values[i] = (slots.shape.is_fp8 ? fp8_values()[byte] : static_cast<float>(byte) - zero_byte) *
                slots.scale(slot, head);
  }
}

/// `weight` may be null.
void normalise(float* head, size_t size, const float* weight, float epsilon) {
  const float factor =
      1 / std::sqrt(simd::dot(head, head, size) / static_cast<float>(size) + epsilon);
  for (size_t i = 0; i < size; ++i) head[i] *= factor * (weight != nullptr ? weight[i] : 1);
}

}  // namespace

void run_on_host(const AppendToCache& arguments, ThreadPool& threads) {
  const CacheShape& shape = arguments.shape;
  const HeadSettings& settings = arguments.settings;
  const HostSlots slots(shape, arguments.cache);
  const size_t size = shape.head_size;
  const size_t pairs = settings.pair_count;
  const size_t turned_heads = shape.head_count + shape.key_head_count;
  threads.for_each(shape.row_count, grain_for(settings.stride), [&](size_t row, Scratch& scratch) {
    const HostPlace place(arguments, row);
    float* cosines = scratch.floats(pairs);
    float* sines = scratch.floats(pairs);
    for (size_t i = 0; i < pairs; ++i) {
      const double angle =
          static_cast<double>(place.position) * elements<float>(arguments.frequencies)[i];
      cosines[i] = static_cast<float>(std::cos(angle)) * settings.amplitude;
      sines[i] = static_cast<float>(std::sin(angle)) * settings.amplitude;
    }

    const float query_gain = QueryGrowth{settings.growth, settings.growth_period}.gain_at(
        static_cast<int64_t>(place.position));
    float* values = scratch.floats(slots.padded_size);
    std::fill_n(values, slots.padded_size, 0);
    for (size_t head = 0; head < settings.head_total; ++head) {
      const bool is_query = head < shape.head_count;
      const size_t gates_before = settings.has_gates ? std::min<size_t>(head, shape.head_count) : 0;
      const size_t own = head < settings.projected_total ? head : head - shape.key_head_count;
      copy_floats(arguments.projected, row * settings.stride + (own + gates_before) * size, size,
                  values);
      if (head < turned_heads && head < settings.normed_total) {
        normalise(values, size,
                  elements<float>(is_query ? arguments.query_norm : arguments.key_norm),
                  settings.epsilon);
      } else if (head < settings.normed_total) {
        normalise(values, size, nullptr, settings.epsilon);
      }
      for (size_t i = 0; i < (head < turned_heads ? pairs : 0); ++i) {
        const float first = values[i];
        values[i] = first * cosines[i] - values[pairs + i] * sines[i];
        values[pairs + i] = values[pairs + i] * cosines[i] + first * sines[i];
      }
      if (is_query) {
        for (size_t i = 0; i < size; ++i) values[i] *= query_gain;
        store_floats(arguments.queries, (row * shape.head_count + head) * size, size, values);
      } else {
        store_head(slots, place.slot_of(place.position), head - shape.head_count, values);
      }
    }
  });
}

void run_on_host(const GatherFromCache& arguments, ThreadPool& threads) {
  const HostSlots slots(arguments.shape, arguments.cache);
  const HostPlace place(arguments, arguments.row);
  const size_t size = arguments.shape.head_size;
  const size_t width = size * slots.head_count();
  threads.for_each(arguments.length, grain_for(width), [&](size_t token, Scratch& scratch) {
    float* values = room_for(arguments.gathered, token * width, width, scratch);
    for (size_t head = 0; head * size < width; ++head) {
      load_head(slots, place.slot_of(arguments.first_token + token), head, values + head * size);
    }
    store_floats(arguments.gathered, token * width, width, values);
  });
}

}  // namespace ingot::kernels
