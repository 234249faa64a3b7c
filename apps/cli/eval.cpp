#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "command.h"
#include "core/error.h"
#include "ingot/evaluate.h"
#include "ingot/open_data.h"
#include "ingot/tokenizer.h"
#include "output.h"

namespace ingot::cli {
namespace {

// More fills a GPU better, and needs more memory for the logits.
constexpr int64_t default_batch_tokens = 2048;

class Eval final : public Command {
 public:
  Flags flags() override {
    return {model_flag(model_name_),
            required(text_flag("--data", "FILE", data_path_, "A text, all of which is scored")),
            count_flag("--context", context_, 1,
                       "Tokens in a window (default: the model's, up to 2048)"),
            count_flag("--batch", batch_, 1, "Windows that go through the model together")};
  }

  int run(const CommonOptions& common) override {
    const std::string text = read_text(data_path_);
    const ModelSource source = open_source(model_name_);
    const int64_t model_context = load_config(source).context;
    if (context_ > model_context) {
      fail("--context {} is longer than the model's context of {}", *context_, model_context);
    }
    const std::vector<int32_t> ids = Tokenizer::load(source).encode(text);
    if (ids.size() < 2)
      fail("{} has {} tokens; evaluation needs 2 or more", data_path_, ids.size());

    const int64_t target_count = std::ssize(ids) - 1;
    const int64_t context =
        std::min(context_.value_or(std::min(model_context, default_batch_tokens)), target_count);
    const int64_t batch = std::clamp<int64_t>(batch_.value_or(default_batch_tokens / context), 1,
                                              (target_count + context - 1) / context);
    const Evaluation result = Evaluator(common.load_for_inference(source), batch, context)(ids);
    if (!std::isfinite(result.loss)) {
      fail("the loss is not finite. Try --dtype f32, or check the model's weights.");
    }

    const double perplexity = std::exp(result.loss);
    if (common.json) {
      print_json({{"loss", result.loss},
                  {"perplexity", perplexity},
                  {"accuracy", result.accuracy},
                  {"tokens", result.tokens}});
    } else {
      print_text(fmt::format("loss {:.4f}  perplexity {:.3f}  accuracy {:.1f}%  over {} tokens\n",
                             result.loss, perplexity, 100 * result.accuracy, result.tokens));
    }
    return 0;
  }

 private:
  std::string model_name_;
  std::string data_path_;
  std::optional<int64_t> context_;
  std::optional<int64_t> batch_;
};

}  // namespace

std::unique_ptr<Command> eval_command() { return std::make_unique<Eval>(); }

}  // namespace ingot::cli
