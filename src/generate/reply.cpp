#include "generate/reply.h"

#include <algorithm>
#include <cmath>

#include "core/error.h"
#include "generate/score.h"

namespace ingot {
namespace {

using Kind = ReplyEvent::Kind;

constexpr float max_bias = 100;

}  // namespace

void check_options(const GenerateOptions& options) {
  const SamplingOptions& sampling = options.sampling;
  const auto is_share = [](float value) { return value >= 0 && value <= 1; };
  if (options.max_tokens < 0) fail("cannot generate {} tokens", options.max_tokens);
  if (!std::isfinite(sampling.temperature) || sampling.temperature < 0) {
    fail("the temperature must be 0 or more, not {}", sampling.temperature);
  }
  if (sampling.top_k < 0) fail("top-k must be 0 or more, not {}", sampling.top_k);
  if (!is_share(sampling.top_p)) fail("top-p must be from 0 to 1, not {}", sampling.top_p);
  if (!is_share(sampling.min_p)) fail("min-p must be from 0 to 1, not {}", sampling.min_p);
  if (!std::isfinite(sampling.repetition_penalty) || sampling.repetition_penalty <= 0) {
    fail("the repetition penalty must be above 0, not {}", sampling.repetition_penalty);
  }
  if (!std::isfinite(sampling.frequency_penalty + sampling.presence_penalty)) {
    fail("the frequency and presence penalties must be finite");
  }
  for (const auto& [id, bias] : sampling.logit_bias) {
    if (!(std::abs(bias) <= max_bias))
      fail("the bias of token {} must be from -100 to 100, not {}", id, bias);
  }
  if (const int64_t count = options.log_probabilities.value_or(0); count < 0) {
    fail("cannot list the {} likeliest tokens", count);
  }
}

Reply::Reply(const ModelConfig& config, const Tokenizer* tokenizer, GenerateOptions options)
    : tokenizer_(tokenizer),
      options_(std::move(options)),
      reader_(options_.plan ? options_.plan : std::make_shared<ReplyPlan>()),
      stream_(options_.stop) {
  std::vector<int32_t>& ends = options_.end_tokens;
  ends.insert(ends.end(), config.end_tokens.begin(), config.end_tokens.end());
  if (options_.ignore_end) ends.clear();
  if (replies::Guide::is_needed(reader_.plan(), options_.grammar)) {
    if (tokenizer == nullptr) fail("a grammar needs a tokenizer");
    guide_.emplace(reader_, options_.grammar, *tokenizer);
  }
  has_ended_ = room() == 0;
}

bool Reply::is_penalised() const {
  const SamplingOptions& sampling = options_.sampling;
  return sampling.repetition_penalty != 1 || sampling.frequency_penalty != 0 ||
         sampling.presence_penalty != 0 || !sampling.logit_bias.empty();
}

size_t Reply::checkable_count(std::span<const int32_t> guesses) const {
  return guide_ ? guide_->free_count(reader_, guesses, result_.reasoning_tokens) : guesses.size();
}

Draw Reply::draw(int32_t sequence, int64_t ahead) const {
  const SamplingOptions& sampling = options_.sampling;
  return {.is_wanted = 1,
          .sequence = static_cast<uint32_t>(sequence),
          .seed_low = static_cast<uint32_t>(sampling.seed),
          .seed_high = static_cast<uint32_t>(sampling.seed >> 32),
          .number = static_cast<uint32_t>(size() + ahead),
          .top_k = static_cast<uint32_t>(std::min<int64_t>(sampling.top_k, INT32_MAX)),
          .is_penalised = is_penalised(),
          .is_masked = is_masked(),
          .temperature = sampling.temperature,
          .top_p = sampling.top_p,
          .min_p = sampling.min_p,
          .repetition_penalty = sampling.repetition_penalty,
          .frequency_penalty = sampling.frequency_penalty,
          .presence_penalty = sampling.presence_penalty};
}

std::vector<int32_t> Reply::counts(std::span<const int32_t> tokens, int64_t choice_count) const {
  std::vector<int32_t> counts(choice_count);
  const int64_t prompt_size = std::ssize(tokens) - size();
  for (int64_t i = 0; i < std::ssize(tokens); ++i) {
    if (tokens[i] < 0 || tokens[i] >= choice_count) continue;
    int32_t& count = counts[tokens[i]];
    count = i < prompt_size ? 1 : count + 2;
  }
  for (const auto& [id, bias] : options_.sampling.logit_bias) {
    if (id < choice_count) counts[id] += bias_in_count(bias);
  }
  return counts;
}

std::vector<uint32_t> Reply::mask(int64_t choice_count) {
  std::vector<uint32_t> mask;
  if (!guide_) return mask;
  try {
    const auto& allowed = guide_->allowed(reader_);
    mask.assign(allowed.begin(), allowed.end());
  } catch (const Error& error) {
    end(StopReason::failure, error.what());
    return mask;
  }
  mask.resize((choice_count + 31) / 32);
  const bool can_end = guide_->can_end(reader_);
  if (can_end && std::ranges::count(mask, 0) == std::ssize(mask)) end(StopReason::end_token);
  for (const int32_t id : options_.end_tokens) {
    if (id < 0 || id >= choice_count) continue;
    const uint32_t bit = 1U << id % 32;
    mask[id / 32] = can_end ? mask[id / 32] | bit : mask[id / 32] & ~bit;
  }
  return mask;
}

void Reply::add(int32_t id, std::span<const float> logits) {
  if (id < 0) {
    return end(StopReason::failure,
               "the model's logits are not finite. Try --dtype f32, or check its weights.");
  }
  const bool is_end = std::ranges::count(options_.end_tokens, id) > 0;
  if (options_.log_probabilities) {
    TokenScore score = score_token(id, logits, *options_.log_probabilities);
    if (options_.on_score && !is_end) options_.on_score(score);
    (is_end ? result_.end_score.emplace() : result_.scores.emplace_back()) = std::move(score);
  }
  if (is_end) {
    result_.end_token = id;
    return end(StopReason::end_token);
  }
  result_.ids.push_back(id);
  if (tokenizer_ != nullptr) read(id);
  if (stream_.stopped() || room() == 0) return end(StopReason::length);
  try {
    if (guide_) guide_->accept(reader_, id, result_.reasoning_tokens);
  } catch (const Error& error) {
    end(StopReason::failure, error.what());
  }
}

void Reply::read(int32_t id) {
  std::string_view bytes = tokenizer_->token_bytes(id);
  const bool is_start = size() == 1 && options_.starts_text && tokenizer_->strips_leading_space();
  if (is_start && !options_.grammar && bytes.starts_with(' ')) bytes.remove_prefix(1);
  const bool was_reasoning = reader_.zone() == replies::Zone::reasoning;
  route(reader_.push(characters_.push(bytes)));
  if (was_reasoning && reader_.zone() == replies::Zone::reasoning) ++result_.reasoning_tokens;
}

void Reply::end(StopReason reason, std::string failure) {
  has_ended_ = true;
  route(reader_.push(characters_.finish()));
  route(reader_.finish());
  emit({Kind::text, stream_.finish()});
  result_.stop_reason = stream_.stopped() ? StopReason::stop_string : reason;
  result_.stop_string = stream_.stop_string();
  result_.failure = std::move(failure);
}

void Reply::route(const std::vector<ReplyEvent>& events) {
  for (const ReplyEvent& event : events) {
    emit({Kind::text, event.kind == Kind::text ? stream_.push(event.text) : stream_.finish()});
    if (event.kind != Kind::text && !stream_.stopped()) emit(event);
  }
}

void Reply::emit(const ReplyEvent& event) {
  replies::add_to_calls(event, result_.calls);
  if (event.text.empty()) return;
  if (event.kind == Kind::reasoning) result_.reasoning += event.text;
  if (event.kind == Kind::text) result_.text += event.text;
  if (event.kind == Kind::text && options_.on_text) options_.on_text(event.text);
  if (options_.on_event) options_.on_event(event);
}

}  // namespace ingot
