#pragma once

#include <array>
#include <cstdint>
#include <string_view>
#include <vector>

#include "ingot/model_config.h"
#include "model/outline.h"

namespace ingot {

/// What llama.cpp calls a file's type: a type for most matrices, and finer ones for some.
struct TypeMix {
  enum class Size : uint8_t { plain, small, medium, large };

  std::string_view name;
  uint32_t file_type;  ///< The value of general.file_type.
  DType dtype;
  Size size = Size::plain;
};

constexpr auto type_mixes = std::to_array<TypeMix>({
    {"f32", 0, DType::f32},
    {"f16", 1, DType::f16},
    {"bf16", 32, DType::bf16},
    {"q8_0", 7, DType::q8_0},
    {"q4_0", 2, DType::q4_0},
    {"q4_1", 3, DType::q4_1},
    {"q5_0", 8, DType::q5_0},
    {"q5_1", 9, DType::q5_1},
    {"q2_k", 10, DType::q2_k},
    {"q3_k_s", 11, DType::q3_k},
    {"q3_k_m", 12, DType::q3_k, TypeMix::Size::medium},
    {"q3_k_l", 13, DType::q3_k, TypeMix::Size::large},
    {"q4_k_s", 14, DType::q4_k, TypeMix::Size::small},
    {"q4_k_m", 15, DType::q4_k, TypeMix::Size::medium},
    {"q5_k_s", 16, DType::q5_k},
    {"q5_k_m", 17, DType::q5_k, TypeMix::Size::medium},
    {"q6_k", 18, DType::q6_k},
    {"iq4_nl", 25, DType::iq4_nl},
    {"iq4_xs", 30, DType::iq4_xs},
    {"mxfp4", 38, DType::mxfp4},
});

/// Whether llama.cpp computes with a parameter only in f32.
bool needs_f32_in_gguf(const TensorOutline& parameter);

/// Gives the decoder's parameters, which are in its order, the types that llama-quantize would.
void assign_types(const TypeMix& mix, const ModelConfig& config,
                  std::vector<TensorOutline>& parameters, bool is_calibrated = false);

}  // namespace ingot
