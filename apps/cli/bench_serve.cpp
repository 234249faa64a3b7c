#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "bench_model.h"
#include "bench_schema.h"
#include "core/stopwatch.h"
#include "generation.h"

namespace ingot::cli {
namespace {

/// By the nearest rank, in milliseconds.
double percentile(std::vector<double> seconds, double share) {
  std::ranges::sort(seconds);
  return 1e3 *
         seconds[static_cast<size_t>(std::ceil(share * static_cast<double>(seconds.size()))) - 1];
}

struct Waits {
  std::vector<double> first;
  std::vector<double> between;
  double all_seconds = 0;
  std::vector<std::pair<Grammar, std::vector<int32_t>>> constrained;  // Replies, as they ended.
};

/// What the host spends on each token's mask, by following the replies again.
double mask_microseconds(const Waits& waits, const Tokenizer& tokenizer) {
  const Stopwatch stopwatch;
  double count = 0;
  for (const auto& [grammar, ids] : waits.constrained) {
    GrammarMatcher matcher(grammar, tokenizer);
    for (const int32_t id : ids) {
      matcher.allowed();
      matcher.accept(id);
      ++count;
    }
  }
  return 1e6 * stopwatch.seconds() / count;
}

class BenchServe final : public Command {
 public:
  Flags flags() override {
    return subject_.flags() +
           Flags{
               count_flag("-p,--prompt-tokens", prompt_size_, 1, "Of each request (default: 512)"),
               count_flag("-n,--max-tokens", reply_size_, 2, "Of each reply (default: 128)"),
               count_flag("--sequences", options_.sequences, 1,
                          "Clients, each with one request at a time (default: 32)"),
               count_flag("--requests", request_count_, 1, "In all (default: two for each client)"),
               switch_flag("--schema", has_schema_, "Time the load under JSON schemas too"),
               count_flag("--adapters", adapter_count_, 1,
                          "Time the load over this many random adapters too"),
               count_flag("--lora-rank", rank_, 1, "Of those (default: 16)")} +
           engine_flags_.flags();
  }

  int run(const CommonOptions& common) override {
    if (options_.context == 0) options_.context = prompt_size_ + reply_size_;
    if (options_.context < prompt_size_ + reply_size_)
      throw UsageError("--context cannot hold a prompt and its reply");
    options_.cache_tokens = options_.sequences * (options_.context + 32);
    Model model = subject_.load(common, engine_flags_);
    if (adapter_count_ > 0) model = BenchModel::with_random_adapters(model, adapter_count_, rank_);
    const Tokenizer tokenizer = has_schema_ ? tokenizer_like_a_model(model.config().vocabulary_size)
                                            : BenchModel::tokenizer_for(model);
    Engine engine(model, tokenizer, options_);

    // The same load first compiles the kernels, and captures every size of step.
    const int64_t count = request_count_.value_or(2 * options_.sequences);
    serve(engine, count);
    const Waits waits = serve(engine, count);

    const double request_rate = static_cast<double>(count) / waits.all_seconds;
    Json report = BenchModel::describe(model);
    report["tokens_per_second"] = request_rate * static_cast<double>(reply_size_);
    report["prompt_tokens_per_second"] = request_rate * static_cast<double>(prompt_size_);
    std::string text = subject_.title(model) +
                       fmt::format("{} requests of {} + {} from {} clients: {:.1f} new tokens/s\n",
                                   count, prompt_size_, reply_size_, options_.sequences,
                                   request_rate * static_cast<double>(reply_size_));
    const auto add = [&](const char* key, const char* name, const std::vector<double>& seconds) {
      const double median = percentile(seconds, 0.5);
      const double slow = percentile(seconds, 0.99);
      report[key] = {{"median", median}, {"p99", slow}, {"count", seconds.size()}};
      text += fmt::format("{}: median {:.2f} ms, 99th percentile {:.2f} ms\n", name, median, slow);
    };
    add("first_token_ms", "to the first token", waits.first);
    add("between_tokens_ms", "between tokens", waits.between);

    const auto add_schemas = [&](const char* key, const char* name, const auto& variant_of) {
      Waits under;
      for (int64_t round = 0; round < 2; ++round) {
        std::vector<Grammar> grammars;
        grammars.reserve(count);
        for (int64_t index = 0; index < count; ++index)
          grammars.push_back(records_grammar(reply_size_, variant_of(round * count + index)));
        under = serve(engine, count, grammars);
      }
      const double share = waits.all_seconds / under.all_seconds;
      const double rate = share * request_rate * static_cast<double>(reply_size_);
      const double microseconds = mask_microseconds(under, tokenizer);
      report[key] = {{"tokens_per_second", rate}, {"share", share}, {"mask_us", microseconds}};
      text += fmt::format("{}: {:.1f} new tokens/s, {:.3f} of that rate; {:.1f} µs for a mask\n",
                          name, rate, share, microseconds);
    };
    if (has_schema_) {
      add_schemas("one_schema", "under one schema", [](int64_t) { return 0; });
      add_schemas("new_schemas", "each under a new schema",
                  [](int64_t index) { return 1 + index; });
    }
    if (adapter_count_ > 0) {
      serve(engine, count, {}, adapter_count_);
      const Waits adapted = serve(engine, count, {}, adapter_count_);
      const double share = waits.all_seconds / adapted.all_seconds;
      const double rate = share * request_rate * static_cast<double>(reply_size_);
      report["adapted_tokens_per_second"] = rate;
      text += fmt::format(
          "over {} adapters of rank {}: {:.1f} new tokens/s, {:.3f} of the rate without\n",
          adapter_count_, rank_, rate, share);
      add("adapted_first_token_ms", "to the first token", adapted.first);
      add("adapted_between_tokens_ms", "between tokens", adapted.between);
    }
    common.json ? print_json(report) : print_text(text);
    return 0;
  }

 private:
  void submit(Engine& engine, Waits& waits, int64_t& open_count,
              const std::optional<Grammar>& grammar, std::string adapter) {
    GenerateOptions options{
        .max_tokens = reply_size_, .sampling = {.temperature = 0}, .ignore_end = true};
    options.grammar = grammar;
    options.adapter = std::move(adapter);
    options.on_text = [&waits, since = Stopwatch(), is_first = true](std::string_view) mutable {
      (std::exchange(is_first, false) ? waits.first : waits.between).push_back(since.seconds());
      since.restart();
    };
    ++open_count;
    engine.submit(subject_.random_ids(prompt_size_), std::move(options),
                  [&open_count, &waits, grammar](const Generation& result) {
                    if (result.stop_reason == StopReason::failure) throw Error(result.failure);
                    if (grammar) waits.constrained.emplace_back(*grammar, result.ids);
                    --open_count;
                  });
  }

  /// A client sends its next request when its last is answered. Each has one of any `grammars`, and
  /// takes any adapters in turn.
  Waits serve(Engine& engine, int64_t count, std::span<const Grammar> grammars = {},
              int64_t adapter_count = 0) {
    Waits waits;
    const Stopwatch stopwatch;
    for (int64_t open_count = 0; count > 0 || open_count > 0; engine.step()) {
      for (; count > 0 && open_count < options_.sequences; --count)
        submit(engine, waits, open_count,
               grammars.empty() ? std::nullopt : std::optional(grammars[count - 1]),
               adapter_count > 0 ? std::to_string(count % adapter_count) : "");
    }
    waits.all_seconds = stopwatch.seconds();
    return waits;
  }

  BenchModel subject_;
  int64_t prompt_size_ = 512;
  int64_t reply_size_ = 128;
  std::optional<int64_t> request_count_;
  int64_t adapter_count_ = 0;
  int64_t rank_ = 16;
  bool has_schema_ = false;
  EngineOptions options_{.sequences = 32};
  EngineFlags engine_flags_{options_};
};

}  // namespace

std::unique_ptr<Command> bench_serve_command() { return std::make_unique<BenchServe>(); }

}  // namespace ingot::cli
