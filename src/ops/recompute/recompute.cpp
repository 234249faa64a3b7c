#include "ops/recompute/recompute.h"

#include <algorithm>
#include <deque>
#include <unordered_set>
#include <utility>

#include "core/owned.h"
#include "core/runtime.h"
#include "core/tape.h"
#include "ingot/ops.h"
#include "ops/shared/backward.h"

namespace ingot {
namespace {

/// What a stage's second run has from its first.
struct Memory {
  struct Kept {
    size_t large_number = 0;  ///< In the offload.
    View small;
  };

  std::shared_ptr<Offload> offload;
  std::deque<Kept> kept = {};
  bool is_second_run = false;
};

thread_local Memory* running = nullptr;

Tensor run_stage(const std::function<Tensor(const Tensor&)>& stage, const Tensor& input,
                 Memory& memory) {
  const Owned<Memory*> restorer(
      &memory, [outer = std::exchange(running, &memory)](Memory*) { running = outer; });
  return stage(input);
}

/// Of the launches from `first` on, drops those whose results reach no tensor that still exists.
void drop_unread(std::vector<Launch>& launches, size_t first) {
  std::unordered_set<const Block*> read;
  const auto is_output = [](const Argument& it) {
    return it.kind == Argument::Kind::output && it.binding.present();
  };
  const auto is_wanted = [&](const Argument& it) {
    return is_output(it) && (!it.binding.block->lease.expired() || read.contains(it.binding.block));
  };
  for (size_t i = launches.size(); i-- > first;) {
    const std::vector<Argument>& arguments = launches[i].arguments;
    if (std::ranges::any_of(arguments, is_output) && std::ranges::none_of(arguments, is_wanted)) {
      launches.erase(launches.begin() + static_cast<ptrdiff_t>(i));
      continue;
    }
    for (const Argument& argument : arguments) read.insert(argument.binding.block);
  }
}

/// Puts the stage on the tape. In a graph, only the ops are repeated whose results a gradient
/// reads, which the last projection's seldom is.
Tensor run_again(const std::function<Tensor(const Tensor&)>& stage, const Tensor& leaf,
                 Memory& memory) {
  Runtime& runtime = leaf.device().runtime();
  const size_t first = runtime.is_capturing() ? runtime.captured_launches().size() : 0;
  memory.is_second_run = true;
  Tensor root;
  with_recording([&] { root = place_on_tape(run_stage(stage, leaf, memory)); });
  if (runtime.is_capturing()) drop_unread(runtime.captured_launches(), first);
  return root;
}

}  // namespace

bool is_in_stage() { return running != nullptr; }

void keep_costly(View& large, View& small) {
  if (running == nullptr || !running->offload) return;
  if (!running->is_second_run)
    return running->kept.push_back({running->offload->put(large), small});
  large = running->offload->take(running->kept.front().large_number);
  small = running->kept.front().small;
  running->kept.pop_front();
}

Tensor recompute(const std::function<Tensor(const Tensor&)>& stage, const Tensor& input) {
  return recompute(stage, input, nullptr);
}

Tensor recompute(const std::function<Tensor(const Tensor&)>& stage, const Tensor& input,
                 const std::shared_ptr<Offload>& offload) {
  // The stage's own parameters may need gradients even if its input does not.
  const Tensor anchor = place_on_tape(input.detach().require_grad());
  const auto memory = std::make_shared<Memory>(Memory{needs_gradient(anchor) ? offload : nullptr});
  const size_t number = memory->offload ? offload->put(input.view()) : 0;
  Tensor output;
  {
    const NoGrad no_grad;
    output = run_stage(stage, input, *memory).detach();
  }
  record(output, {input, anchor}, [=, kept = offload ? View{} : input.view()](const Tensor& dy) {
    const Tensor leaf = Tensor(offload ? offload->take(number) : kept).require_grad();
    propagate(run_again(stage, leaf, *memory), dy, operator+);
    return Gradients{take_gradient(leaf), {}};
  });
  return output;
}

}  // namespace ingot
