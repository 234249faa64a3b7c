#include "ingot/sequence.h"

#include "core/error.h"
#include "generate/ledger.h"
#include "generate/runner.h"
#include "ops/shared/launch.h"

namespace ingot {

struct Sequence::State {
  State(const Model& model, int64_t capacity, CacheType cache)
      : step_rows(Runner::usual_step_rows(model)),
        runner(model, {.sizes = {.context = capacity,
                                 .page_count = divide_up(capacity, page_length),
                                 .step_rows = step_rows},
                       .choice_count = model.config().vocabulary_size,
                       .cache = cache}),
        ledger(runner.layout(), 1) {}

  int64_t step_rows;
  Runner runner;
  Ledger ledger;
  Holding holding;
};

Sequence::Sequence(const Model& model, int64_t capacity, CacheType cache)
    : state_(std::make_unique<State>(model, capacity, cache)), capacity_(capacity) {
  clear();
}

Sequence::~Sequence() = default;

void Sequence::clear() {
  state_->ledger.stop(state_->holding, {});
  state_->holding = state_->ledger.start({}, capacity_, 0).value();
  size_ = 0;
}

std::vector<float> Sequence::append(std::span<const int32_t> ids) {
  if (ids.empty()) fail("a sequence cannot be extended by no tokens");
  if (size_ + std::ssize(ids) > capacity_) {
    fail("a sequence with room for {} tokens cannot hold {}", capacity_, size_ + std::ssize(ids));
  }
  auto& [step_rows, runner, ledger, holding] = *state_;
  runner.model().check_ids(ids);
  PassResults results;
  while (!ids.empty()) {
    const auto piece = ids.first(std::min<size_t>(ids.size(), step_rows));
    ids = ids.subspan(piece.size());
    ledger.settle(holding, {});
    SequenceRun run = ledger.begin_run(holding, {piece.begin(), piece.end()});
    ledger.end_run(holding);
    run.draws.resize(ids.empty() ? 1 : 0);
    run.wants_logits = true;
    results = runner.run({&run, 1});
    size_ = holding.read_count;
  }
  return results.logits.begin()->second();
}

}  // namespace ingot
