#include "generate/engine_sizes.h"

#include <fmt/format.h>

#include <ranges>

#include "core/error.h"
#include "core/runtime.h"
#include "generate/scheduler.h"
#include "model/adapter_bank.h"
#include "model/decoder.h"
#include "model/distant_experts.h"
#include "ops/shared/launch.h"

namespace ingot {
namespace {

constexpr int64_t default_cache_tokens = 32768;
// With a share of the memory, no less than this is tried, so that the error says how much is
// missing.
constexpr int64_t least_cache_tokens = 512;

constexpr int64_t max_sequences = 1024;
constexpr int64_t max_guesses = 16;
constexpr int64_t default_draft_guesses = 4;

EngineOptions with_guesses(const ModelConfig& config, EngineOptions options) {
  if (options.draft && options.speculate == 0) options.speculate = default_draft_guesses;
  if (!options.draft && config.extras.has_multi_token_head) options.speculate = 1;
  return options;
}

size_t runner_bytes(const Device& device, const Model& model, const Runner::Options& options,
                    bool with_steps) {
  return state_bytes_on(device, model, options.cache, options.sizes) +
         (with_steps ? Runner::working_bytes(model.config(), device, model.dtype(), options) +
                           fetched_bytes_on(device, model)
                     : 0);
}

size_t needed_bytes(const Device& device, const Model& model, const EngineOptions& options,
                    bool with_steps) {
  const Runner::Options own = Scheduler::runner_options(options, model.config().vocabulary_size);
  return runner_bytes(device, model, own, with_steps) +
         (device == model.device() ? draft_bytes(options, own, with_steps) : 0);
}

/// With any draft's.
size_t all_weight_bytes(const Device& device, const Model& model, const EngineOptions& options) {
  return weight_bytes_on(device, model) +
         (options.draft ? weight_bytes_on(device, *options.draft) : 0);
}

std::optional<size_t> free_bytes_on(const Device& device, const Model& model) {
  const std::optional<size_t> own = device.runtime().free_bytes();
  const Peers* peers = model.decoder().peers().get();
  return peers != nullptr ? std::min(own, peers->free_bytes()) : own;
}

/// Nothing without a cap or a share, or where the device does not say what is free.
std::optional<int64_t> affordable_tokens_on(const Device& device, const Model& model,
                                            EngineOptions options) {
  const auto counts = std::views::iota(int64_t{1}, most_pages(model, options.cache) + 1);
  const auto most_tokens = [&](double budget, bool with_steps) {
    const auto end = std::ranges::partition_point(counts, [&](int64_t count) {
      options.cache_tokens = count * page_length;
      return static_cast<double>(needed_bytes(device, model, options, with_steps)) <= budget;
    });
    return static_cast<int64_t>(end - counts.begin()) * page_length;
  };
  std::optional<int64_t> tokens;
  if (const auto free_bytes =
          options.memory_share > 0 ? free_bytes_on(device, model) : std::nullopt) {
    // Other programs share the host's memory.
    const DeviceInfo& info = device.info();
    const double budget = static_cast<double>(*free_bytes) * options.memory_share /
                          (info.is_host || info.is_software ? 2 : 1);
    // The bound on the steps is generous, so it does not cut the context below the usual one.
    tokens =
        std::max(most_tokens(budget, true), std::min(most_tokens(budget, false), default_context));
  }
  if (is_capped(device, model.device(), options)) {
    const double budget = static_cast<double>(options.memory_bytes) -
                          static_cast<double>(all_weight_bytes(device, model, options));
    tokens = std::min(tokens.value_or(default_context), most_tokens(budget, true));
  }
  return tokens ? std::optional(std::max(*tokens, least_cache_tokens)) : std::nullopt;
}

void check_cap(const Device& device, const Model& model, const EngineOptions& options) {
  if (!is_capped(device, model.device(), options)) return;
  const size_t need_bytes =
      all_weight_bytes(device, model, options) + needed_bytes(device, model, options, true);
  if (need_bytes <= options.memory_bytes) return;
  throw OutOfMemory(fmt::format(
      "--memory allows {} on {}, and with a cache of {} tokens this run needs {}. Give the "
      "--context that it needs, so that the model leaves room for it.",
      format_bytes(options.memory_bytes), device.name(), options.cache_tokens,
      format_bytes(need_bytes)));
}

}  // namespace

void check_ranges(const Device& device, const EngineOptions& options) {
  if (options.sequences < 1 || options.sequences > max_sequences) {
    fail("an engine runs from 1 to {} sequences, not {}", max_sequences, options.sequences);
  }
  if (options.speculate < 0 || options.speculate > max_guesses) {
    fail("an engine guesses from 0 to {} tokens, not {}", max_guesses, options.speculate);
  }
  if (options.step_tokens < 0) fail("a step cannot read {} tokens", options.step_tokens);
  if (!(options.memory_share >= 0 && options.memory_share <= 1))
    fail("the share of memory must be from 0 to 1, not {}", options.memory_share);
  if (options.draft && options.draft->device() != device)
    fail("the draft must be loaded with the model's own Device");
}

EngineOptions with_sizes(const ModelConfig& config, EngineOptions options,
                         std::optional<int64_t> affordable_tokens, int64_t bindable_tokens) {
  options = with_guesses(config, std::move(options));
  if (options.context == 0) {
    const int64_t room =
        options.cache_tokens > 0 ? options.cache_tokens : affordable_tokens.value_or(INT64_MAX);
    options.context = std::min(
        {config.context, affordable_tokens ? room : default_context, room, bindable_tokens});
  }
  const int64_t whole_context = divide_up(options.context, page_length) * page_length;
  if (options.cache_tokens == 0) {
    options.cache_tokens =
        std::max(whole_context,
                 std::min({options.sequences * whole_context,
                           affordable_tokens.value_or(default_cache_tokens), bindable_tokens}));
  }
  if (options.cache_tokens < options.context) {
    fail("a cache of {} tokens cannot hold a context of {}", options.cache_tokens, options.context);
  }
  options.cache_tokens = divide_up(options.cache_tokens, page_length) * page_length;
  options.step_tokens = std::max(std::min(options.step_tokens, options.cache_tokens),
                                 options.sequences * (1 + options.speculate));
  return options;
}

EngineOptions completed(const Model& model, EngineOptions options) {
  check_ranges(model.device(), options);
  options = with_guesses(model.config(), std::move(options));
  if (options.step_tokens == 0)
    options.step_tokens = Runner::usual_step_rows(model, options.memory_bytes);
  std::optional<int64_t> affordable;
  for (const Device& device : model.decoder().devices()) {
    // One that has only experts does not bound the cache.
    if (device != model.device() &&
        std::ranges::count(model.decoder().state_devices(), device) == 0)
      continue;
    if (const std::optional<int64_t> own = affordable_tokens_on(device, model, options))
      affordable = std::min(*own, affordable.value_or(*own));
  }
  options = with_sizes(model.config(), options, affordable,
                       most_pages(model, options.cache) * page_length);
  for (const Device& device : model.decoder().devices()) check_cap(device, model, options);
  return options;
}

bool is_capped(const Device& device, const Device& first, const EngineOptions& options) {
  return options.memory_bytes > 0 && (device == first || !device.info().is_host);
}

size_t weight_bytes_on(const Device& device, const Model& model) {
  size_t total = model.adapter_bank() != nullptr ? model.adapter_bank()->bytes_on(device) : 0;
  for (const auto& [name, tensor] : model.named_parameters()) {
    if (tensor.device() == device) total += size_of(tensor.dtype(), tensor.element_count());
  }
  return total;
}

size_t draft_bytes(const EngineOptions& options, const Runner::Options& runner, bool with_steps) {
  if (!options.draft) return 0;
  const Model& draft = *options.draft;
  return runner_bytes(draft.device(), draft, Drafter::options_for(draft, runner), with_steps);
}

}  // namespace ingot
