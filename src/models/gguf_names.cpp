#include "models/gguf_names.h"

#include <array>

#include "models/family.h"

namespace ingot {
namespace {

constexpr auto module_names = std::to_array<ModuleName>({
    {"tokens", "token_embd"},
    {"positions", "position_embd"},
    {"final_norm", "output_norm"},
    {"output", "output"},
    {"attention_norm", "attn_norm"},
    {"query_key_value", "attn_qkv"},
    {"query", "attn_q"},
    {"key", "attn_k"},
    {"value", "attn_v"},
    {"query_norm", "attn_q_norm"},
    {"key_norm", "attn_k_norm"},
    {"attention_output", "attn_output"},
    {"convolution_input", "shortconv.in_proj"},
    {"convolution", "shortconv.conv"},
    {"convolution_output", "shortconv.out_proj"},
    {"feed_forward_norm", "ffn_norm"},
    {"gate", "ffn_gate"},
    {"up", "ffn_up"},
    {"down", "ffn_down"},
});

}  // namespace

GgufPlace gguf_place(const ModelConfig& config, std::string_view parameter) {
  const std::string_view architecture = gguf_architecture(config.family);
  if (architecture == "lfm2" && parameter == "final_norm.weight") return {"token_embd_norm.weight"};

  const Family naming{.model_type = "GGUF", .blocks_name = "blk", .modules = module_names};
  GgufPlace place{naming.stored_name(parameter).name};
  const bool is_rotated = place.name.find(".attn_q.") != std::string::npos ||
                          place.name.find(".attn_k.") != std::string::npos;
  if (is_rotated && (architecture == "llama" || architecture == "granite")) {
    place.paired_head_size = config.head_width();
  }
  return place;
}

}  // namespace ingot
