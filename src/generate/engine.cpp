#include "ingot/engine.h"

#include <ranges>

#include "core/error.h"
#include "core/runtime.h"
#include "generate/scheduler.h"
#include "generate/state_memory.h"
#include "ops/shared/launch.h"

namespace ingot {
namespace {

// Without a share of the memory: models allow contexts whose cache would take tens of gigabytes.
constexpr int64_t default_context = 8192;
constexpr int64_t default_cache_tokens = 32768;
// With one, no less than this is tried, so that the error says how much is missing.
constexpr int64_t least_cache_tokens = 512;

constexpr int64_t max_sequences = 1024;
constexpr int64_t max_guesses = 16;
constexpr int64_t default_draft_guesses = 4;

void check_ranges(const Model& model, const EngineOptions& options) {
  if (options.sequences < 1 || options.sequences > max_sequences) {
    fail("an engine runs from 1 to {} sequences, not {}", max_sequences, options.sequences);
  }
  if (options.speculate < 0 || options.speculate > max_guesses) {
    fail("an engine guesses from 0 to {} tokens, not {}", max_guesses, options.speculate);
  }
  if (options.step_tokens < 0) fail("a step cannot read {} tokens", options.step_tokens);
  if (!(options.memory_share >= 0 && options.memory_share <= 1))
    fail("the share of memory must be from 0 to 1, not {}", options.memory_share);
  if (options.draft && options.draft->device() != model.device())
    fail("the draft must be loaded with the model's own Device");
}

size_t needed_bytes(const Model& model, EngineOptions options, int64_t page_count,
                    bool with_steps) {
  options.cache_tokens = page_count * page_length;
  const auto of = [&](const Model& it, const Runner::Options& own) {
    return state_bytes(it, own.cache, own.sizes) +
           (with_steps ? Runner::working_bytes(it, own) : 0);
  };
  const Runner::Options own = Scheduler::runner_options(options, model.config().vocabulary_size);
  return of(model, own) +
         (options.draft ? of(*options.draft, Drafter::options_for(*options.draft, own)) : 0);
}

/// Nothing without a share, or where the device does not say what is free.
std::optional<int64_t> affordable_tokens(const Model& model, const EngineOptions& options) {
  if (options.memory_share == 0) return std::nullopt;
  const std::optional<size_t> free_bytes = model.device().runtime().free_bytes();
  if (!free_bytes) return std::nullopt;
  // Other programs share the host's memory.
  const DeviceInfo& info = model.device().info();
  const double budget = static_cast<double>(*free_bytes) * options.memory_share /
                        (info.is_host || info.is_software ? 2 : 1);
  const auto counts = std::views::iota(int64_t{1}, most_pages(model, options.cache) + 1);
  const auto most_tokens = [&](bool with_steps) {
    const auto end = std::ranges::partition_point(counts, [&](int64_t count) {
      return static_cast<double>(needed_bytes(model, options, count, with_steps)) <= budget;
    });
    return static_cast<int64_t>(end - counts.begin()) * page_length;
  };
  // The bound on the steps is generous, so it does not cut the context below the usual one.
  return std::max(
      {most_tokens(true), std::min(most_tokens(false), default_context), least_cache_tokens});
}

EngineOptions completed(const Model& model, EngineOptions options) {
  check_ranges(model, options);
  if (options.draft && options.speculate == 0) options.speculate = default_draft_guesses;
  if (!options.draft && model.config().extras.has_multi_token_head) options.speculate = 1;
  if (options.step_tokens == 0) options.step_tokens = Runner::usual_step_rows(model.device());

  const int64_t bindable = most_pages(model, options.cache) * page_length;
  const std::optional<int64_t> affordable = affordable_tokens(model, options);
  if (options.context == 0) {
    const int64_t room =
        options.cache_tokens > 0 ? options.cache_tokens : affordable.value_or(INT64_MAX);
    options.context =
        std::min({model.config().context, affordable ? room : default_context, room, bindable});
  }
  const int64_t whole_context = divide_up(options.context, page_length) * page_length;
  if (options.cache_tokens == 0) {
    options.cache_tokens =
        std::max(whole_context, std::min({options.sequences * whole_context,
                                          affordable.value_or(default_cache_tokens), bindable}));
  }
  if (options.cache_tokens < options.context) {
    fail("a cache of {} tokens cannot hold a context of {}", options.cache_tokens, options.context);
  }
  options.cache_tokens = divide_up(options.cache_tokens, page_length) * page_length;
  options.step_tokens = std::max(std::min(options.step_tokens, options.cache_tokens),
                                 options.sequences * (1 + options.speculate));
  return options;
}

}  // namespace

Engine::Engine(const Model& model, std::optional<Tokenizer> tokenizer, const EngineOptions& options)
    : scheduler_(
          std::make_unique<Scheduler>(model, std::move(tokenizer), completed(model, options))) {}

Engine::~Engine() = default;

void Engine::check(const std::vector<int32_t>& prompt, const GenerateOptions& options) const {
  check_options(options);
  if (prompt.empty()) fail("the prompt has no tokens");
  const Model& model = scheduler_->model();
  if (const int64_t context = scheduler_->options().context; std::ssize(prompt) > context) {
    const bool is_all = context == model.config().context;
    fail("the prompt has {} tokens and the {}context is {}. Use a shorter prompt{}.", prompt.size(),
         is_all ? "model's " : "", context, is_all ? "" : " or a larger --context");
  }
  model.check_ids(prompt);
}

void Engine::submit(std::vector<int32_t> prompt, GenerateOptions options,
                    std::function<void(Generation)> on_done) {
  check(prompt, options);
  scheduler_->submit(std::move(prompt), std::move(options), std::move(on_done));
}

void Engine::warm_up() { scheduler_->warm_up(); }

bool Engine::step() { return scheduler_->step(); }

Generation Engine::generate(std::vector<int32_t> prompt, GenerateOptions options) {
  Generation result;
  submit(std::move(prompt), std::move(options), [&](Generation done) { result = std::move(done); });
  while (step()) {
  }
  if (result.stop_reason == StopReason::failure) throw Error(result.failure);
  return result;
}

const EngineOptions& Engine::options() const { return scheduler_->options(); }

EngineStatus Engine::status() const { return scheduler_->status(); }

}  // namespace ingot
