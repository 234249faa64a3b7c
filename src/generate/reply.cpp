#include "generate/reply.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/error.h"

namespace ingot {
namespace {

TokenScore score(int32_t id, std::span<const float> logits, int64_t likeliest_count) {
  const float largest = std::ranges::max(logits);
  double total = 0;
  for (const float logit : logits) total += std::exp(logit - largest);
  const auto scored = [&, shift = largest + static_cast<float>(std::log(total))](int32_t token) {
    return ScoredToken{token, logits[token] - shift};
  };

  std::vector<int32_t> order(logits.size());
  std::iota(order.begin(), order.end(), 0);
  const auto end = order.begin() + std::min<int64_t>(likeliest_count, std::ssize(order));
  std::ranges::partial_sort(order, end, {},
                            [&](int32_t token) { return std::pair(-logits[token], token); });
  TokenScore result{scored(id)};
  std::transform(order.begin(), end, std::back_inserter(result.likeliest), scored);
  return result;
}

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
  if (const int64_t count = options.log_probabilities.value_or(0); count < 0) {
    fail("cannot list the {} likeliest tokens", count);
  }
}

Reply::Reply(const ModelConfig& config, const Tokenizer* tokenizer, GenerateOptions options)
    : tokenizer_(tokenizer), options_(std::move(options)), stream_(options_.stop) {
  std::vector<int32_t>& ends = options_.end_tokens;
  ends.insert(ends.end(), config.end_tokens.begin(), config.end_tokens.end());
  if (options_.ignore_end) ends.clear();
  has_ended_ = room() == 0;
}

bool Reply::is_penalised() const {
  const SamplingOptions& sampling = options_.sampling;
  return sampling.repetition_penalty != 1 || sampling.frequency_penalty != 0 ||
         sampling.presence_penalty != 0;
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
    if (tokens[i] >= choice_count) continue;
    int32_t& count = counts[tokens[i]];
    count = i < prompt_size ? 1 : count + 2;
  }
  return counts;
}

void Reply::add(int32_t id, std::span<const float> logits) {
  if (id < 0) {
    return end(StopReason::failure,
               "the model's logits are not finite. Try --dtype f32, or check its weights.");
  }
  if (std::ranges::count(options_.end_tokens, id) > 0) return end(StopReason::end_token);
  result_.ids.push_back(id);
  if (options_.log_probabilities) {
    result_.scores.push_back(score(id, logits, *options_.log_probabilities));
    if (options_.on_score) options_.on_score(result_.scores.back());
  }
  if (tokenizer_ != nullptr) emit(stream_.push(tokenizer_->token_bytes(id)));
  if (stream_.stopped() || room() == 0) end(StopReason::length);
}

void Reply::end(StopReason reason, std::string failure) {
  has_ended_ = true;
  emit(stream_.finish());
  result_.stop_reason = stream_.stopped() ? StopReason::stop_string : reason;
  result_.failure = std::move(failure);
}

void Reply::emit(const std::string& text) {
  result_.text += text;
  if (options_.on_text && !text.empty()) options_.on_text(text);
}

}  // namespace ingot
