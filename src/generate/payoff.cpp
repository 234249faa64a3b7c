#include "generate/payoff.h"

#include <algorithm>

namespace ingot {
namespace {

// Shorter stretches waste less on a trial, and judge the share of right guesses less well.
constexpr size_t stretch_steps = 16;
// Plain steps are all alike, so a few tell their rate.
constexpr size_t plain_trial_steps = 5;
constexpr int64_t lead_growth = 4;
constexpr int64_t longest_lead = 64;

}  // namespace

void Payoff::add_step(double seconds, int64_t reply_count, int64_t token_count) {
  seconds_.push_back(seconds);
  reply_count_ += reply_count;
  token_count_ += token_count;
  if (seconds_.size() == (rate_to_beat_ && !is_guessing_ ? plain_trial_steps : stretch_steps))
    end_stretch();
}

void Payoff::end_stretch() {
  // The median passes over a step that was captured, or that followed a pause.
  std::ranges::sort(seconds_);
  const double rate = static_cast<double>(token_count_) / static_cast<double>(reply_count_) /
                      seconds_[seconds_.size() / 2];
  const int64_t load = reply_count_ / std::ssize(seconds_);
  seconds_.clear();
  reply_count_ = token_count_ = 0;

  if (rate_to_beat_) {
    const bool has_won = rate > *rate_to_beat_;
    if (!has_won) is_guessing_ = !is_guessing_;
    lead_ = has_won ? lead_growth : std::min(lead_ * lead_growth, longest_lead);
    rate_to_beat_.reset();
  } else if (++since_trial_ >= lead_ || load > 2 * load_at_trial_ || 2 * load < load_at_trial_) {
    rate_to_beat_ = rate;
    is_guessing_ = !is_guessing_;
    since_trial_ = 0;
    load_at_trial_ = load;
  }
}

}  // namespace ingot
