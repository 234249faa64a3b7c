#pragma once

#include <array>
#include <cstdint>

// The IQ formats of under 4 bits store the number of a point in one of these grids. A point has a
// byte for each of its weights, the first lowest: in IQ1 nearly its code, and else its magnitude.

namespace ingot::blocks {

extern const std::array<uint64_t, 2048> iq1_grid;
extern const std::array<uint64_t, 256> iq2_xxs_grid;
extern const std::array<uint64_t, 512> iq2_xs_grid;
extern const std::array<uint64_t, 1024> iq2_s_grid;
extern const std::array<uint32_t, 256> iq3_xxs_grid;
extern const std::array<uint32_t, 512> iq3_s_grid;

}  // namespace ingot::blocks
