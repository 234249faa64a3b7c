#include "speech/token_rules.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <ranges>

#include "core/error.h"
#include "ingot/math.h"
#include "ops/shared/simd.h"

namespace ingot {
namespace {

constexpr double seconds_per_timestamp = 0.02;

void forbid(std::span<float> logits) { std::ranges::fill(logits, -INFINITY); }

float largest_of(std::span<const float> logits) {
  return simd::finite_maximum(logits.data(), logits.size());
}

}  // namespace

TokenRules::TokenRules(const JsonValue& settings, int64_t vocabulary_size, const Device& device) {
  const auto id_of = [&](const JsonValue& id) {
    return static_cast<int32_t>(id.integer(0, vocabulary_size - 1));
  };
  no_timestamps_ =
      static_cast<int32_t>(settings["no_timestamps_token_id"].integer(2, vocabulary_size - 2));
  start_ = id_of(settings["decoder_start_token_id"]);
  end_ = static_cast<int32_t>(settings["eos_token_id"].integer(1, no_timestamps_));
  earlier_ = settings["prev_sot_token_id"].present() ? id_of(settings["prev_sot_token_id"])
                                                     : no_timestamps_ - 2;
  const JsonValue latest = settings["max_initial_timestamp_index"];
  latest_first_timestamp_ = latest.present() ? latest.integer(0, vocabulary_size) : vocabulary_size;
  for (const auto& [token, id] : settings["lang_to_id"].members()) {
    if (token.size() < 5) id.reject("but a language should look like <|en|>");
    languages_[token.substr(2, token.size() - 4)] = id_of(id);
  }
  for (const char* task : {"transcribe", "translate"}) {
    if (is_multilingual()) tasks_[task] = id_of(settings["task_to_id"][task]);
  }
  std::vector<float> biases(vocabulary_size);
  const auto also_suppress = [&](const char* key) {
    for (const JsonValue& id : settings[key].items()) biases[id_of(id)] = -INFINITY;
    return Tensor::from_floats(device, {vocabulary_size}, biases);
  };
  suppression_ = also_suppress("suppress_tokens");
  first_suppression_ = also_suppress("begin_suppress_tokens");
}

std::string TokenRules::detect_language(std::span<const float> logits) const {
  return std::ranges::max_element(languages_, {}, [&](const auto& it) { return logits[it.second]; })
      ->first;
}

std::vector<int32_t> TokenRules::opening(const TranscribeOptions& options,
                                         std::span<const int32_t> earlier) const {
  std::vector<int32_t> ids;
  if (!earlier.empty()) ids.push_back(earlier_);
  ids.insert(ids.end(), earlier.begin(), earlier.end());
  ids.push_back(start_);
  if (is_multilingual()) {
    if (!languages_.contains(options.language))
      fail("{:.40?} is not one of the model's languages: {}", options.language,
           fmt::join(std::views::keys(languages_), ", "));
    ids.push_back(languages_.at(options.language));
    ids.push_back(tasks_.at(options.translates ? "translate" : "transcribe"));
  } else if (options.language != "en" || options.translates) {
    fail("this model knows only English");
  }
  if (!options.has_timestamps) ids.push_back(no_timestamps_);
  return ids;
}

/// A segment lies between two timestamps, and none goes back.
void TokenRules::keep_timestamps_in_order(std::span<float> logits,
                                          std::span<const int32_t> written) const {
  const std::span texts = logits.first(no_timestamps_ - end_ + 2);
  const std::span times = logits.subspan(texts.size());
  texts.back() = -INFINITY;
  if (written.empty()) {
    forbid(texts);
    forbid(times.subspan(std::min<size_t>(latest_first_timestamp_ + 1, times.size())));
    return;
  }
  const bool follows_time = is_timestamp(written.back());
  const bool has_closed =
      follows_time && written.size() > 1 && !is_timestamp(written[written.size() - 2]);
  if (follows_time) forbid(has_closed ? logits.first(1) : times);
  const int32_t latest =
      *std::find_if(written.rbegin(), written.rend(), [&](int32_t id) { return is_timestamp(id); });
  forbid(times.first(latest - no_timestamps_ - 1 + (has_closed ? 0 : 1)));

  // All timestamps together compete with the likeliest other token.
  const float shift = largest_of(logits);
  std::vector<float> shares(times.size());
  if (simd::exp_shifted(times.data(), shift, shares.data(), times.size()) >
      std::exp(largest_of(texts) - shift))
    forbid(texts);
}

std::vector<int32_t> TokenRules::choose(const Tensor& logits,
                                        std::span<const std::vector<int32_t>> written,
                                        bool has_timestamps) const {
  const size_t length = std::ranges::max_element(written, {}, &std::vector<int32_t>::size)->size();
  const Tensor allowed = logits + (length == 0 ? first_suppression_ : suppression_);
  const Largest word = topk(slice(allowed, 1, 0, end_), 1);
  const Tensor brief = concatenate({sum(logits, 1, true), ids_as_floats(word.ids), word.values,
                                    slice(allowed, 1, end_, logits.size(1))},
                                   1);
  std::vector<float> rows = brief.to_floats();
  std::vector<int32_t> ids(written.size(), end_);
  for (size_t i = 0; i < ids.size(); ++i) {
    if (written[i].size() < length) continue;
    const std::span row = std::span(rows).subspan(i * brief.size(1), brief.size(1));
    if (!std::isfinite(row[0]))
      fail("the logits are not finite. Try --dtype f32, or check the model's weights.");
    const std::span own = row.subspan(2);
    if (has_timestamps) keep_timestamps_in_order(own, written[i]);
    const auto best = std::ranges::find(own, largest_of(own));
    if (best == own.end()) continue;
    ids[i] = best == own.begin() ? static_cast<int32_t>(row[1])
                                 : end_ + static_cast<int32_t>(best - own.begin()) - 1;
  }
  return ids;
}

double TokenRules::add_segments(std::span<const int32_t> written, double start, double end,
                                std::vector<Segment>& segments) const {
  Segment open{start, end};
  std::optional<double> restart;  // Where two timestamps last met.
  for (size_t i = 0; i < written.size(); ++i) {
    if (written[i] < end_) open.ids.push_back(written[i]);
    if (!is_timestamp(written[i])) continue;
    const double time =
        std::min(start + (written[i] - no_timestamps_ - 1) * seconds_per_timestamp, end);
    if (i == 0 || is_timestamp(written[i - 1])) {
      if (i > 0) restart = open.start;
      open.start = time;
      continue;
    }
    open.end = time;
    segments.push_back(std::exchange(open, {time, end}));
    restart.reset();
  }
  // What the window has cut short is heard again from its start.
  if (restart > start) return *restart;
  if (!open.ids.empty()) segments.push_back(open);
  return end;
}

}  // namespace ingot
