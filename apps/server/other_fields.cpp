#include "server/other_fields.h"

#include <algorithm>

#include "core/terminal.h"

namespace ingot::server {
namespace {

constexpr size_t max_named = 256;

// For accounts, caches, speed and what a response shows besides.
constexpr KeyList harmless = R"(
    model user metadata store service_tier safety_identifier prompt_cache_* prediction request_id
    priority include_obfuscation continuous_usage_stats cache_prompt id_slot keep_alive timings_per_token
    return_progress id chat_id session_id stream_options parallel_tool_calls top_logprobs
    type strict name description summary generate_summary max_tool_calls client_metadata cache_control
    inference_geo user_profile_id context_management display)";

// OpenAI's, Anthropic's, vLLM's, llama.cpp's and Ollama's.
constexpr KeyList changes_reply = R"(
    logit_bias functions function_call audio modalities web_search_options reasoning reasoning_effort
    verbosity thinking think enable_thinking echo suffix guided_* structured_outputs structural_tag
    json_schema schema format options continue_final_message add_generation_prompt add_special_tokens
    chat_template documents min_tokens stop_token_ids include_stop_str_in_output bad_words
    allowed_token_ids logits_processors use_beam_search length_penalty truncate_prompt_tokens
    prompt_logprobs prompt_embeds cache_salt typical_p top_a top_n_sigma tfs_z mirostat dynatemp_range
    xtc_probability dry_multiplier repeat_penalty no_repeat_ngram_size n_predict n_probs max_new_tokens
    max_output_tokens lora normalize pooling_type system tools tool_choice regex whitespace_pattern
    disable_any_whitespace disable_additional_properties background truncation prompt container
    mcp_servers n enabled exclude with_pieces return_token_strs parse_special)";
constexpr KeyList idle = R"(
    *=[] *={} *="" echo=false use_beam_search=false continue_final_message=false
    include_stop_str_in_output=false add_generation_prompt=true normalize=true modalities=["text"]
    function_call="none" tool_choice="none" verbosity="medium" min_tokens=0 length_penalty=1 typical_p=1
    top_a=0 top_n_sigma=0 top_n_sigma=-1 tfs_z=1 mirostat=0 dynatemp_range=0 xtc_probability=0
    dry_multiplier=0 repeat_penalty=1 no_repeat_ngram_size=0 n_predict=-1 n_probs=0 n=1
    background=false truncation="disabled" disable_any_whitespace=false disable_additional_properties=false
    enabled=true exclude=false with_pieces=false return_token_strs=false parse_special=true)";

}  // namespace

void OtherFields::check(const JsonValue& body, std::span<const std::string> read_whole) const {
  for (const JsonValue& field : body.unread(harmless)) {
    const auto holds_it = [&](const std::string& start) { return field.key().starts_with(start); };
    if (field.is_among(idle) || std::ranges::any_of(read_whole, holds_it)) continue;
    if (changes_reply.has(field.key().substr(field.key().rfind('.') + 1)))
      field.reject_as_unimplemented();
    const std::scoped_lock lock(mutex_);
    if (named_.size() < max_named && named_.insert(field.key()).second) {
      warn("requests have the field {:?}, which is not known, and is not followed", field.key());
    }
  }
}

}  // namespace ingot::server
