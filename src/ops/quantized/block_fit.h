#pragma once

#include <array>
#include <cstdint>
#include <span>

#include "ops/quantized/error_metric.h"

// A group's ladder is the values `scale * level - minimum`, for the levels that its codes stand
// for.

namespace ingot {

/// Sixteen uneven levels, looked up by twice a value, rounded down, plus `middle`.
struct UnevenLevels {
  static constexpr int middle = 256;

  constexpr explicit UnevenLevels(const std::array<int8_t, 16>& levels) {
    for (int index = 0; index < 2 * middle; ++index) {
      const auto distance = [&](int code) {
        const int quarters = 2 * (index - middle) + 1 - 4 * levels[code];
        return quarters * quarters;
      };
      for (uint8_t code = 1; code < 16; ++code) {
        if (distance(code) < distance(codes[index])) codes[index] = code;
      }
      nearest[index] = levels[codes[index]];
    }
  }

  std::array<float, 2 * size_t{middle}> nearest{};
  std::array<uint8_t, 2 * size_t{middle}> codes{};
};

/// The ladders that a format can store.
struct LadderRule {
  enum class Scales : uint8_t {
    halves,     ///< A block is one group, with a scale and a minimum of 16 bits.
    multiples,  ///< The groups have small multiples of their block's two 16-bit steps.
    powers_of_two,
  };

  size_t group_length;
  size_t group_count;
  bool has_minimum;
  int lowest;
  int highest;
  const UnevenLevels* uneven = nullptr;
  Scales scales = Scales::halves;
  int least_multiple = 0;
  int most_multiple = 0;
};

/// A span before it is packed. Where a block is one group, its multiples are 1.
struct FittedSpan {
  static constexpr size_t max_groups = span_length / 16;

  std::array<float, max_groups> scale_steps;  ///< For each block, as are the next.
  std::array<float, max_groups> minimum_steps;
  std::array<uint8_t, max_groups> scales;  ///< Each group's multiple, in two's complement.
  std::array<uint8_t, max_groups> minimums;
  std::array<uint8_t, span_length> codes;
};

/// Finds ladders and codes with little error, for whole blocks of at most a span. Without a
/// `metric`, every squared error counts the same.
FittedSpan fit_span(const LadderRule& rule, std::span<const float> values,
                    const ErrorMetric* metric);

}  // namespace ingot
