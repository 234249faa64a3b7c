#include <random>

#include "command.h"
#include "core/stopwatch.h"
#include "ingot/generate.h"
#include "output.h"

namespace ingot::cli {
namespace {

std::string_view name_of(StopReason reason) {
  switch (reason) {
    case StopReason::length: return "length";
    case StopReason::end_token: return "eos";
    case StopReason::stop_string: return "stop";
  }
  return {};
}

class Run final : public Command {
 public:
  Flags flags() override {
    SamplingOptions& sampling = options_.sampling;
    return {
        model_flag(model_name_),
        text_flag("-p,--prompt", "TEXT", prompt_, "The text to continue (default: none)"),
        count_flag("-n,--max-tokens", options_.max_tokens, 0, "Most new tokens (default: 128)"),
        number_flag("--temperature", sampling.temperature, unbounded, "0 is greedy (default: 0.8)"),
        count_flag("--top-k", sampling.top_k, 0, "Keep this many likeliest tokens; 0 keeps all"),
        number_flag("--top-p", sampling.top_p, 1, "Keep the fewest with this much probability"),
        number_flag("--min-p", sampling.min_p, 1, "Keep those this likely, relative to the first"),
        seed_flag(sampling.seed, "Makes sampling repeatable (default: a new one each time)"),
        {"--stop", "TEXT", "End just before this text; may be repeated",
         [this](const std::string& text) {
           if (text.empty()) reject_value("--stop", "some text", text);
           options_.stop.push_back(text);
         }},
    };
  }

  int run(const CommonOptions& common) override {
    const ModelSource source = open_source(model_name_);
    const Model model = common.load_for_inference(source);
    const Tokenizer tokenizer = Tokenizer::load(source);
    if (!common.json) options_.on_text = print_text;

    const Stopwatch stopwatch;
    const Generation result = generate(model, tokenizer, prompt_, options_);
    if (common.json) {
      print_json({{"text", result.text},
                  {"ids", result.ids},
                  {"stop_reason", name_of(result.stop_reason)},
                  {"seed", options_.sampling.seed},
                  {"seconds", stopwatch.seconds()}});
    } else if (!result.text.ends_with('\n')) {
      print_text("\n");
    }
    return 0;
  }

 private:
  std::string model_name_;
  std::string prompt_;
  GenerateOptions options_{.sampling = {.temperature = 0.8F, .seed = std::random_device()()}};
};

}  // namespace

std::unique_ptr<Command> run_command() { return std::make_unique<Run>(); }

}  // namespace ingot::cli
