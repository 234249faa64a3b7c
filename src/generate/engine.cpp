#include "ingot/engine.h"

#include "core/error.h"
#include "generate/scheduler.h"
#include "ops/shared/launch.h"

namespace ingot {
namespace {

// Models allow contexts whose cache would take tens of gigabytes.
constexpr int64_t default_context = 8192;
constexpr int64_t default_cache_tokens = 32768;

constexpr int64_t max_sequences = 1024;
constexpr int64_t max_guesses = 16;

EngineOptions completed(const Model& model, EngineOptions options) {
  if (options.sequences < 1 || options.sequences > max_sequences) {
    fail("an engine runs from 1 to {} sequences, not {}", max_sequences, options.sequences);
  }
  if (options.speculate < 0 || options.speculate > max_guesses) {
    fail("an engine guesses from 0 to {} tokens, not {}", max_guesses, options.speculate);
  }
  const int64_t bindable = Runner::most_pages(model, options.cache) * page_length;
  if (options.context == 0) {
    options.context = std::min({model.config().context, default_context, bindable,
                                options.cache_tokens > 0 ? options.cache_tokens : INT64_MAX});
  }
  const int64_t whole_context = divide_up(options.context, page_length) * page_length;
  if (options.cache_tokens == 0) {
    options.cache_tokens =
        std::max(whole_context,
                 std::min({options.sequences * whole_context, default_cache_tokens, bindable}));
  }
  if (options.cache_tokens < options.context) {
    fail("a cache of {} tokens cannot hold a context of {}", options.cache_tokens, options.context);
  }
  options.cache_tokens = divide_up(options.cache_tokens, page_length) * page_length;
  if (options.step_tokens < 0) fail("a step cannot read {} tokens", options.step_tokens);
  if (options.step_tokens == 0) options.step_tokens = Runner::usual_step_rows(model.device());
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
