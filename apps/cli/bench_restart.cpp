#include <fmt/format.h>

#include <random>

#include "bench_model.h"
#include "core/error.h"
#include "core/owned.h"
#include "core/stopwatch.h"

namespace ingot::cli {
namespace {

// Enough to show that both engines have the same state.
constexpr int64_t reply_size = 8;

class BenchRestart final : public Command {
 public:
  Flags flags() override {
    return subject_.flags() +
           Flags{count_flag("-p,--prompt-tokens", prompt_size_, 64,
                            "Of the prompt (default: 16384)")} +
           engine_flags_.flags();
  }

  int run(const CommonOptions& common) override {
    if (options_.context == 0) options_.context = prompt_size_ + reply_size;
    const Path parent = options_.prefix_cache.empty() ? std::filesystem::temp_directory_path()
                                                      : options_.prefix_cache;
    const Path folder = parent / fmt::format("ingot-bench-{:x}", std::random_device()());
    const Owned<const Path*> remover(&folder, [](const Path* path) {
      std::error_code ignored;
      std::filesystem::remove_all(*path, ignored);
    });
    const Model model = subject_.load(common, engine_flags_);
    const std::vector<int32_t> prompt = subject_.random_ids(prompt_size_);
    const Visit plain = visit(model, {}, prompt);
    const Visit writing = visit(model, folder, prompt);
    const Visit reading = visit(model, folder, prompt);

    const double ratio = plain.first_seconds / reading.first_seconds;
    const bool is_same = reading.reply.ids == writing.reply.ids;
    Json report = BenchModel::describe(model);
    report.update(
        {{"first_token_ms",
          {{"plain", 1e3 * plain.first_seconds},
           {"writing", 1e3 * writing.first_seconds},
           {"restarted", 1e3 * reading.first_seconds}}},
         {"ratio", ratio},
         {"reused_tokens", reading.reply.reused_tokens},
         {"same_reply", is_same},
         {"start_seconds", {{"plain", plain.start_seconds}, {"restarted", reading.start_seconds}}},
         {"written_seconds", writing.all_seconds}});
    common.json
        ? print_json(report)
        : print_text(subject_.title(model) +
                     fmt::format("the first token after {}: {:.1f} ms without a prefix cache, "
                                 "{:.1f} ms with an empty one\n"
                                 "after a restart: {:.1f} ms, {:.2f} times sooner, with {} tokens "
                                 "from the disk and {} reply\n"
                                 "an engine starts in {:.2f} s, or {:.2f} s with a prefix cache; "
                                 "all was written after {:.2f} s\n",
                                 prompt_size_, 1e3 * plain.first_seconds,
                                 1e3 * writing.first_seconds, 1e3 * reading.first_seconds, ratio,
                                 reading.reply.reused_tokens, is_same ? "the same" : "another",
                                 plain.start_seconds, reading.start_seconds, writing.all_seconds));
    return 0;
  }

 private:
  struct Visit {
    double start_seconds = 0;
    double first_seconds = 0;
    double all_seconds = 0;
    Generation reply;
  };

  /// A new engine answers the prompt.
  Visit visit(const Model& model, const Path& folder, const std::vector<int32_t>& prompt) {
    Visit result;
    Stopwatch stopwatch;
    options_.prefix_cache = folder;
    Engine engine(model, BenchModel::tokenizer_for(model), options_);
    result.start_seconds = stopwatch.seconds();
    GenerateOptions options{
        .max_tokens = reply_size, .sampling = {.temperature = 0}, .ignore_end = true};
    // As a server does before it listens. The first engine also compiles the kernels of long steps.
    engine.warm_up();
    if (folder.empty()) engine.generate(subject_.random_ids(prompt_size_), options);
    options.on_text = [&](std::string_view) {
      if (result.first_seconds == 0) result.first_seconds = stopwatch.seconds();
    };
    stopwatch.restart();
    result.reply = engine.generate(prompt, options);
    result.all_seconds = stopwatch.seconds();
    return result;
  }

  BenchModel subject_;
  int64_t prompt_size_ = 16384;
  EngineOptions options_;
  EngineFlags engine_flags_{options_};
};

}  // namespace

std::unique_ptr<Command> bench_restart_command() { return std::make_unique<BenchRestart>(); }

}  // namespace ingot::cli
