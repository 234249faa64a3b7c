#include "model/unread_settings.h"

#include <fmt/format.h>

#include <nlohmann/json.hpp>

namespace ingot {
namespace {

constexpr size_t max_warnings = 16;

// These describe the file, other heads and towers, how the weights were first drawn or trained, or
// how transformers runs; or repeat a key that is read, or have a reader of their own. --dropout
// stands for the rates of dropout.
constexpr KeyList harmless_in_config = R"(
    _* architectures dtype torch_dtype *_version transformers.js_config unsloth_* is_llama_config
    id2label label2id problem_type summary_* task_specific_params finetuning_task prefix
    tokenizer_class vision_config mm_tokens_per_image mtp_* *_token_id *_token_index
    initializer_range *_initializer_range block_use_xavier_init *_init_scale *_pdrop *_dropout
    pretraining_tp gradient_checkpointing use_cache cache_implementation return_dict output_attentions
    output_hidden_states chunk_size_feed_forward torchscript use_bfloat16 reorder_and_upcast_attn
    mamba_ssm_dtype n_ctx n_special predict_special_tokens max_window_layers sliding_window_pattern
    block_dim conv_dim conv_dim_out num_heads block_norm_eps conv_use_xavier_init mrope_*
    full_attn_idxs full_attention_interval intermediate_size auto_map audio_config
    vision_feature_layer vision_soft_tokens_per_image spatial_merge_size projector_hidden_act
    multimodal_projector_bias quantization_config projector_* downsample_factor do_image_splitting
    encoder_patch_size *_image_tokens *_tiles max_pixels_tolerance max_num_patches tile_size
    use_image_special_tokens use_thumbnail)";
// transformers writes these for every model, and with these values they ask for nothing.
constexpr KeyList idle_in_config = R"(
    is_encoder_decoder=false is_decoder=false add_cross_attention=false tie_encoder_decoder=false
    pruned_heads={} rope_interleaved=false use_mrope=false use_sliding_window=false mlp_bias=false
    attention_bias=false attn_output_gate=true mlp_only_layers=[] block_use_swiglu=true
    use_pos_enc=true output_router_logits=false)";

// Lengths and counts are the caller's to choose.
constexpr KeyList harmless_in_generation = R"(
    _* transformers_version pad_token_id max_length max_new_tokens num_return_sequences use_cache
    cache_* compile_config disable_compile output_* return_dict_in_generate low_memory
    attn_implementation chat_format trust_remote_code)";
constexpr KeyList idle_in_generation = R"(
    *=false *=[] *={} min_length=0 min_new_tokens=0 num_beams=1 num_beam_groups=1 typical_p=1
    length_penalty=1 diversity_penalty=0 no_repeat_ngram_size=0 encoder_no_repeat_ngram_size=0
    encoder_repetition_penalty=1 epsilon_cutoff=0 eta_cutoff=0 guidance_scale=1 presence_penalty=0
    frequency_penalty=0)";

// The tokenizer and the pooling have readers of their own.
constexpr KeyList harmless_in_metadata = R"(
    quantize.* split.* *.vocab_size *.pooling_type *.rope.scaling.finetuned *.rope.dimension_sections
    *.rope.scaling.original_context_length *.feed_forward_length *.attention.head_count_kv
    *.full_attention_interval tokenizer.chat_template* tokenizer.huggingface.json tokenizer.ingot.* *_token_id
    tokenizer.ggml.model tokenizer.ggml.pre tokenizer.ggml.tokens tokenizer.ggml.token_type
    tokenizer.ggml.merges tokenizer.ggml.scores tokenizer.ggml.add_bos_token
    tokenizer.ggml.add_eos_token tokenizer.ggml.add_sep_token tokenizer.ggml.add_space_prefix
    ingot.activation ingot.biases ingot.end_token_ids ingot.generation_config)";
constexpr KeyList read_in_sampling = "*.temp *.top_k *.top_p *.min_p *.penalty_repeat";

void add_warning(std::string warning, ModelConfig& config) {
  if (config.extras.warnings.size() < max_warnings)
    config.extras.warnings.push_back(std::move(warning));
}

}  // namespace

void note_unread_config(const JsonValue& json, ModelConfig& config) {
  for (const JsonValue& value : json.unread(harmless_in_config)) {
    if (value.is_among(idle_in_config)) continue;
    add_warning(value.described(
                    fmt::format("which is not known for {}, and is not followed", config.family)),
                config);
  }
}

void note_unread_generation(const JsonValue& json, ModelConfig& config) {
  nlohmann::json kept;
  for (const JsonValue& value : json.unread(harmless_in_generation)) {
    if (value.is_among(idle_in_generation)) continue;
    kept[value.key()] = nlohmann::json::parse(value.dump());
    add_warning(value.described("which Ingot keeps, but does not follow when it generates"),
                config);
  }
  if (!kept.empty()) config.extras.other_generation = kept.dump();
}

void note_unread_metadata(const GgufSettings& settings, ModelConfig& config) {
  const std::string prefix = std::string(settings.architecture()) + ".";
  for (const auto& [key, value] : settings.file().metadata()) {
    const bool is_known =
        key.starts_with("general.sampling.")
            ? read_in_sampling.has(key)
            : key.starts_with("general.") || harmless_in_metadata.has(key) ||
                  settings.was_read(key.substr(key.starts_with(prefix) ? prefix.size() : 0));
    if (is_known) continue;
    add_warning(fmt::format("{}: {:.200} is not known for {}, and is not followed",
                            settings.file().name(), key, config.family),
                config);
  }
}

}  // namespace ingot
