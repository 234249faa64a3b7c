#pragma once

#include <optional>
#include <span>
#include <vector>

#include "generate/layout.h"
#include "generate/pages.h"
#include "generate/run.h"

namespace ingot {

/// The state that one running sequence holds. Only a ledger changes it.
struct Holding {
  struct Table {
    std::vector<int32_t> pages;
    size_t first_held = 0;  ///< Those before it lie outside the window, and were given back.
    size_t sent_count = 0;  ///< That the device knows of.
  };

  int32_t sequence = -1;
  int32_t adapter = 0;
  std::vector<Table> tables;  ///< By pool.
  int64_t read_count = 0;     ///< Tokens that are in the state, or queued to be.
  size_t published_count = 0;
  Pages::Key last_key = {};  ///< Of those pages.
  Pages::Prefix prefix = 0;

  /// The slot with its state, and the one that its next run writes. They differ while the first is
  /// a snapshot, or must outlive guesses.
  int32_t source = 0;
  int32_t own = 0;
  /// Where others may want to resume: where it parted from an earlier sequence, and its prompt's
  /// last whole page. With snapshots, its runs must end there.
  std::vector<int64_t> stops;
  std::optional<Pages::Key> passing_snapshot;  ///< One that the next makes needless.
};

/// Keeps account of generation's state, with no device: who holds which page and slot, and what
/// they remember for later sequences. State that is kept for each sequence cannot be rewound, so a
/// prefix is reused only up to a snapshot of it.
class Ledger {
 public:
  using Tokens = std::span<const int32_t>;

  Ledger(const StateLayout& layout, int64_t sequence_count);

  /// Of the pool that keeps every token, which alone can run out.
  size_t available_pages() const { return pools_.front().available(); }
  static size_t missing_pages(const Holding& holding, int64_t length);
  void reserve(Holding& holding, int64_t length);

  /// Starts a sequence after as much of `tokens`, but the last, as is remembered. Nothing, unless
  /// there is room for `length` tokens and `spare_pages` besides. Only sequences with one adapter
  /// share pages.
  std::optional<Holding> start(Tokens tokens, int64_t length, size_t spare_pages,
                               int32_t adapter = 0);

  /// For one that has just started: makes it hold what it would after `read_count` tokens, which
  /// are whole pages. The caller fills the pages that are new to it, and its own slot.
  void skip_to(Holding& holding, int64_t read_count);

  /// The keys of as many pages of `tokens`, but the last, as a sequence could resume after.
  std::vector<Pages::Key> remembered(Tokens tokens, int32_t adapter) const;
  /// Each is 0 if it has been forgotten.
  int32_t find_page(size_t pool, const Pages::Key& key) const {
    return pools_[pool].number_of(key);
  }
  int32_t find_snapshot(const Pages::Key& key) const { return slots_->number_of(key); }
  size_t first_needed_page(size_t pool, int64_t read_count) const;

  /// Between passes: offers what has been read of `tokens` to others, and frees what has left a
  /// window.
  void settle(Holding& holding, Tokens tokens);
  /// The most tokens that its next run may read.
  static int64_t room_before_stop(const Holding& holding);

  /// Whether its next run can be taken back, so that it may have guesses.
  bool make_undoable(Holding& holding);
  /// The next run. Its last `guess_count` tokens do not count as read.
  SequenceRun begin_run(Holding& holding, std::vector<int32_t> ids, int64_t guess_count = 0);
  /// A run that does not count as read, after `ahead` others of one token each. It must be
  /// undoable.
  SequenceRun try_token(Holding& holding, int32_t id, int64_t ahead);
  /// Once all runs of that pass have begun, and it is known how many guesses held.
  void end_run(Holding& holding, int64_t guess_count = 0, int64_t held_count = 0);

  void stop(Holding& holding, Tokens tokens);
  /// All that no sequence holds.
  void forget();

 private:
  /// Those that the first pool has.
  std::vector<Pages::Key> known_keys(Tokens tokens, int32_t adapter) const;
  bool can_resume(std::span<const Pages::Key> keys) const;
  void take_snapshot(Holding& holding);

  StateLayout layout_;
  std::vector<Pages> pools_;
  std::optional<Pages> slots_;  // A snapshot has the key of the last page before it.
  std::vector<int32_t> free_sequences_;
};

}  // namespace ingot
