#include <fmt/format.h>

#include <algorithm>

#include "bench_model.h"
#include "core/stopwatch.h"
#include "generation.h"
#include "ingot/error.h"
#include "model/decoder.h"
#include "timing.h"

namespace ingot::cli {
namespace {

/// Beyond a GPU's last cache, and little beside a model in the host's memory.
int64_t copied_floats(const Device& device) {
  return int64_t{device.info().is_host ? 4 : 32} << 20;
}

double median(std::vector<double> values) {
  std::ranges::sort(values);
  return values[values.size() / 2];
}

class BenchDecode final : public Command {
 public:
  Flags flags() override {
    return subject_.flags() +
           Flags{
               count_flag("-p,--prompt-tokens", prompt_size_, 0,
                          "Tokens to prefill (default: 512)"),
               count_flag("-n,--max-tokens", reply_size_, 0, "Tokens to decode (default: 128)"),
               count_flag("--depth", depth_, 0, "Tokens in the cache before decoding (default: 0)"),
               count_flag("--sequences", options_.sequences, 1, "Decoded together (default: 1)"),
               count_flag("--repeats", repeat_count_, 1, "Timings for each median (default: 5)"),
               number_flag("--temperature", sampling_.temperature, unbounded, "(default: 0)"),
               count_flag("--top-k", sampling_.top_k, 0, "(default: 0)"),
               number_flag("--top-p", sampling_.top_p, 1, "(default: 1)")} +
           engine_flags_.flags();
  }

  int run(const CommonOptions& common) override {
    if (options_.context == 0) options_.context = std::max(prompt_size_, depth_ + reply_size_) + 1;
    options_.cache_tokens = options_.sequences * (options_.context + 32);
    const Model model = subject_.load(common, engine_flags_);
    const Device& device = model.device();
    Engine engine(model, std::nullopt, options_);

    Json report = BenchModel::describe(model);
    std::string text = subject_.title(model);
    if (prompt_size_ > 0) {
      const double rate = median_rate(device, [&] { return prefill_rate(engine); });
      report["prefill_tokens_per_second"] = rate;
      text += fmt::format("prefill of {}: {:.1f} tokens/s\n", prompt_size_, rate);
    }
    if (reply_size_ > 0) {
      const double rate = median_rate(device, [&] { return decode_rate(engine); });
      device.observe({});
      const double share = rate / static_cast<double>(options_.sequences) * weight_bytes(model) /
                           copy_rate(device, copied_floats(device));
      report["decode_tokens_per_second"] = rate;
      report["share_of_copy"] = share;
      text += fmt::format(
          "decoding {} x {} after {}: {:.1f} tokens/s, with the weights at {:.0f}% of a copy's "
          "speed\n",
          options_.sequences, reply_size_, depth_, rate, 100 * share);
    }
    common.json ? print_json(report) : print_text(text);
    return 0;
  }

 private:
  /// Those that each token reads in full.
  static double weight_bytes(const Model& model) {
    const ModelConfig& config = model.config();
    size_t total = 0;
    for (size_t i = 0; const auto& [name, tensor] : model.named_parameters()) {
      const bool is_stack = model.decoder().declarations()[i++].role == ParameterRole::experts;
      if (name == "positions.weight" || (name == "tokens.weight" && !config.tied_embeddings))
        continue;
      const size_t size_bytes = size_of(tensor.dtype(), tensor.element_count());
      total +=
          is_stack ? size_bytes / tensor.size(0) * config.extras.chosen_expert_count : size_bytes;
    }
    return static_cast<double>(total);
  }

  double median_rate(const Device& device, const std::function<double()>& measure) const {
    // Under Vulkan, a GPU that idled while the model was loaded is slow to raise its clock.
    constexpr double warm_up_seconds = 0.8;
    const KernelObserver observer = device.observe({});
    if (!device.info().is_host) measure();  // It compiles the kernels.
    for (const Stopwatch warming; warming.seconds() < warm_up_seconds;) measure();
    device.observe(observer);
    std::vector<double> rates(repeat_count_);
    std::ranges::generate(rates, measure);
    return median(rates);
  }

  /// Until the first new token has reached the host.
  double prefill_rate(Engine& engine) {
    const Stopwatch stopwatch;
    engine.generate(subject_.random_ids(prompt_size_), {.max_tokens = 1, .sampling = sampling_});
    return static_cast<double>(prompt_size_) / stopwatch.seconds();
  }

  /// The prompts are read beforehand, so that at most a page of each is timed with its reply.
  double decode_rate(Engine& engine) {
    std::vector<std::vector<int32_t>> prompts(options_.sequences);
    for (std::vector<int32_t>& prompt : prompts) {
      prompt = subject_.random_ids(depth_ + 1);
      engine.generate(prompt, {.max_tokens = 1, .sampling = sampling_});
    }
    const Stopwatch stopwatch;
    for (std::vector<int32_t>& own : prompts) {
      own.back() = subject_.random_ids(1)[0];
      engine.submit(own, {.max_tokens = reply_size_, .sampling = sampling_, .ignore_end = true},
                    [](const Generation& result) {
                      if (result.stop_reason == StopReason::failure) throw Error(result.failure);
                    });
    }
    while (engine.step()) {
    }
    return static_cast<double>(options_.sequences * reply_size_) / stopwatch.seconds();
  }

  BenchModel subject_;
  int64_t prompt_size_ = 512;
  int64_t reply_size_ = 128;
  int64_t depth_ = 0;
  int64_t repeat_count_ = 5;
  SamplingOptions sampling_{.temperature = 0};
  EngineOptions options_;
  EngineFlags engine_flags_{options_};
};

}  // namespace

std::unique_ptr<Command> bench_decode_command() { return std::make_unique<BenchDecode>(); }

}  // namespace ingot::cli
