#pragma once

#include "generate/ledger.h"
#include "generate/reply.h"
#include "generate/runner.h"

namespace ingot {

/// Guesses with a smaller model. It draws with the very random numbers that the larger will use for
/// the same places, so the two agree wherever their distributions do. A guess only counts if the
/// larger draws it too, which leaves every reply as it would be.
class Drafter {
 public:
  struct Wish {
    Holding& holding;  ///< In the drafter's own ledger. It is started here.
    std::span<const int32_t> tokens;
    const Reply& reply;
    int64_t count;
    std::vector<int32_t>& guesses;
  };

  /// The draft's, from the larger model's.
  static Runner::Options options_for(const Model& draft, Runner::Options options);

  Drafter(const Model& draft, const Runner::Options& options);

  /// A wish gets none where the draft has no room for it.
  void guess(std::span<const Wish> wishes);
  void stop(Holding& holding, std::span<const int32_t> tokens) { ledger_.stop(holding, tokens); }
  void warm_up() { runner_.warm_up(); }

 private:
  bool make_room(const Wish& wish);
  SequenceRun read(const Wish& wish, int64_t count);
  void catch_up(std::span<const Wish* const> wishes);

  Runner::Options options_;
  Runner runner_;
  Ledger ledger_;
};

}  // namespace ingot
