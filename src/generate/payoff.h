#pragma once

#include <cstdint>
#include <optional>
#include <vector>

namespace ingot {

/// Decides whether to guess, by timing stretches of steps with and without. The faster way keeps
/// the lead for longer each time that it wins, and is tried again when the load has changed.
class Payoff {
 public:
  bool should_guess() const { return is_guessing_; }

  /// A step with no prompt in it, which was taken as `should_guess` said.
  void add_step(double seconds, int64_t reply_count, int64_t token_count);

 private:
  void end_stretch();

  bool is_guessing_ = true;
  std::vector<double> seconds_;  // Of this stretch, as are the counts.
  int64_t reply_count_ = 0;
  int64_t token_count_ = 0;
  std::optional<double> rate_to_beat_;  // While the other way is on trial.
  int64_t lead_ = 1;                    // Stretches between two trials.
  int64_t since_trial_ = 0;
  int64_t load_at_trial_ = 0;
};

}  // namespace ingot
