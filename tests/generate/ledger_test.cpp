#include "generate/ledger.h"

#include <gmock/gmock.h>

#include <random>

#include "generate/planner.h"

namespace ingot::testing {
namespace {

using ::testing::ElementsAre;
using Ids = std::vector<int32_t>;

TEST(Planner, RepliesComeFirstAndPromptsShareTheRestInOrder) {
  const std::vector<Demand> demands{
      {.token_count = 40, .room = 32}, {1, true}, {100}, {4, true}, {7}};
  EXPECT_THAT(plan_pass(demands, 64), ElementsAre(32, 1, 27, 4, 0));
  EXPECT_THAT(plan_pass(demands, 512), ElementsAre(32, 1, 100, 4, 7));
  EXPECT_THAT(plan_pass(demands, 5), ElementsAre(0, 1, 0, 4, 0));
}

TEST(Layout, AWindowsPoolDoesNotGrowWithTheContext) {
  const std::vector<StateSpec> states{
      TokenState{1, 8, 1024}, {}, TokenState{1, 8, 0}, TokenState{1, 8, 1024}};
  const StateLayout layout(states, {.context = 131072, .page_count = 8192, .step_rows = 512});
  ASSERT_EQ(layout.pools.size(), 2);
  EXPECT_LT(layout.pools[layout.pool_of(1024)].page_count * page_length, 1024 + 512 + 100);
  EXPECT_EQ(layout.slot_count, 0);
  EXPECT_EQ(StateLayout(states, {.context = 1024, .page_count = 64, .step_rows = 512}).pools.size(),
            1);
}

/// Stands in for the device. Each place remembers the whole text up to the token that wrote it.
class Memory {
 public:
  explicit Memory(const StateLayout& layout) : layout_(layout) {}

  /// Does the run, and checks all that it reads. `text` ends with its ids.
  void perform(const SequenceRun& run, const Ids& text) {
    for (const auto& [pool, first, numbers] : run.new_pages) {
      for (size_t i = 0; i < numbers.size(); ++i) {
        ASSERT_THAT(numbers[i], ::testing::AllOf(::testing::Ge(1),
                                                 ::testing::Le(layout_.pools[pool].page_count)));
        tables_[{pool, run.sequence, first + i}] = numbers[i];
      }
    }
    const auto start = [&](int64_t length) { return Ids(text.begin(), text.begin() + length); };
    ASSERT_EQ(run.source == 0 ? Ids() : slots_[run.source], start(run.past));
    slots_[run.destination] = text;
    for (size_t pool = 0; pool < layout_.pools.size(); ++pool) {
      const int64_t window = layout_.pools[pool].window;
      for (int64_t token = window > 0 ? std::max<int64_t>(run.past + 1 - window, 0) : 0;
           token < std::ssize(text); ++token) {
        Ids& place = places_[{pool, tables_.at({pool, run.sequence, token / page_length}),
                              token % page_length}];
        if (token >= run.past) place = start(token + 1);
        ASSERT_EQ(place, start(token + 1)) << "pool " << pool << ", token " << token;
      }
    }
  }

 private:
  using Key = std::tuple<size_t, int32_t, size_t>;

  const StateLayout& layout_;
  std::map<Key, int32_t> tables_;
  std::map<Key, Ids> places_;
  std::map<int32_t, Ids> slots_;
};

TEST(Ledger, EveryRunFindsItsOwnPastWhateverIsSharedOrForgotten) {
  const std::vector<StateSpec> states{TokenState{1, 8, 20}, TokenState{1, 8, 0}, SequenceState{4}};
  const StateLayout layout(states, {.sequence_count = 3,
                                    .context = 200,
                                    .page_count = 40,
                                    .step_rows = 48,
                                    .snapshot_count = 4});
  ASSERT_EQ(layout.pools.size(), 2);
  Ledger ledger(layout, 3);
  Memory memory(layout);
  std::mt19937 random(1);
  std::vector<std::pair<Holding, Ids>> running;
  int64_t reused_count = 0;
  for (int pass = 0; pass < 1500 && !HasFailure(); ++pass) {
    std::erase_if(running, [&](auto& it) {
      if (it.first.read_count < std::ssize(it.second) && random() % 50 != 0) return false;
      Holding holding = it.first;
      ledger.stop(holding, it.second);
      return true;
    });
    for (auto& [holding, text] : running) ledger.settle(holding, text);
    Ids fresh(1 + random() % 190, 7);
    std::fill(fresh.begin() + static_cast<int>(std::min<size_t>(random() % 4 * 40, fresh.size())),
              fresh.end(), random() % 2);
    if (std::optional<Holding> holding = ledger.start(fresh, std::ssize(fresh) + 3, 0)) {
      reused_count += holding->read_count;
      running.emplace_back(*holding, fresh);
    }

    std::vector<int64_t> guess_counts;
    for (auto& [holding, text] : running) {
      const auto length = std::min<int64_t>({1 + static_cast<int64_t>(random() % 16),
                                             std::ssize(text) - holding.read_count,
                                             Ledger::room_before_stop(holding)});
      const int64_t guess_count =
          guess_counts.emplace_back(length == 1 && ledger.make_undoable(holding) ? 3 : 0);
      Ids read(text.begin(), text.begin() + holding.read_count + length);
      read.resize(read.size() + guess_count, 9);
      memory.perform(
          ledger.begin_run(holding, {read.begin() + holding.read_count, read.end()}, guess_count),
          read);
    }
    for (size_t i = 0; i < running.size(); ++i)
      ledger.end_run(running[i].first, guess_counts[i], 0);
  }
  for (auto& [holding, text] : running) ledger.stop(holding, text);
  EXPECT_EQ(ledger.available_pages(), 40);
  EXPECT_GT(reused_count, 0);
}

TEST(Planner, OnePromptBesideRepliesIsReadInShortPasses) {
  const Demand reply{.token_count = 1, .is_reply = true};
  const Demand prompt{.token_count = 8192};
  EXPECT_EQ(budget_for(std::array{reply, prompt}, 8192, false), 2048);
  EXPECT_EQ(budget_for(std::array{reply, prompt}, 512, false), 512);
  EXPECT_EQ(budget_for(std::array{prompt}, 8192, false), 8192);
  EXPECT_EQ(budget_for(std::array{reply, prompt, prompt}, 8192, false), 8192);
  EXPECT_EQ(budget_for(std::array{reply, prompt}, 8192, true), 8192);
  EXPECT_EQ(budget_for(std::array{Demand{3000, true}, prompt}, 8192, false), 6000);
}

}  // namespace
}  // namespace ingot::testing
