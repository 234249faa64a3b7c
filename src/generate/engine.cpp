#include "ingot/engine.h"

#include "core/error.h"
#include "generate/engine_sizes.h"
#include "generate/scheduler.h"
#include "model/adapter_bank.h"
#include "model/decoder.h"

namespace ingot {

Engine::Engine(const Model& model, std::optional<Tokenizer> tokenizer,
               const EngineOptions& options) {
  require_decoder(model.config());
  scheduler_ = std::make_unique<Scheduler>(model, std::move(tokenizer), completed(model, options));
}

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
  for (const auto& [id, bias] : options.sampling.logit_bias) model.check_ids({&id, 1});
  AdapterBank::number_of(model.adapter_bank(), options.adapter);
  if (options.percepts.empty()) return;
  if (model.decoder().peers()) fail("a model that processes divide takes no pictures or sounds");
  const Insets insets(prompt, options.percepts);
  const EngineOptions& sizes = scheduler_->options();
  const int64_t reply_tokens = (sizes.sequences - 1) * (1 + sizes.speculate);
  for (const Insets::Run& run : insets.runs()) {
    if (!model.decoder().sees_pictures() ||
        insets.ahead_of(run.first) < sizes.step_tokens - reply_tokens)
      continue;
    fail("this model reads a picture's {} rows in one step. Use a --step-tokens of at least {}.",
         run.count, run.count + reply_tokens);
  }
}

void Engine::submit(std::vector<int32_t> prompt, GenerateOptions options,
                    std::function<void(Generation)> on_done) {
  check(prompt, options);
  scheduler_->submit(std::move(prompt), std::move(options), std::move(on_done));
}

void Engine::warm_up() { scheduler_->warm_up(); }

void Engine::forget_prefixes() { scheduler_->forget_prefixes(); }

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
