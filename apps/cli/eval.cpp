#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "command.h"
#include "core/error.h"
#include "generation.h"
#include "ingot/evaluate.h"
#include "ingot/open_data.h"
#include "output.h"

namespace ingot::cli {
namespace {

// More fills a GPU better, and needs more memory for the logits.
constexpr int64_t default_batch_tokens = 2048;

class Eval final : public Command {
 public:
  Flags flags() override {
    return {model_flag(model_name_),
            data_flag(data_paths_, "A text or examples, all of which is scored, or token files"),
            parse_special_flag(parse_special_),
            count_flag("--context", context_, 1,
                       "Tokens in a window (default: the model's, up to 2048)"),
            count_flag("--batch", batch_, 1, "Windows that go through the model together")};
  }

  int run(const CommonOptions& common) override {
    const ModelSource source = open_source(model_name_);
    const int64_t model_context = load_config(source).context;
    if (context_ > model_context) {
      fail("--context {} is longer than the model's context of {}", *context_, model_context);
    }
    int64_t context = context_.value_or(std::min(model_context, default_batch_tokens));
    const OpenedData opened = open_evaluation_data(
        data_paths_,
        {.pretrained = source, .adapter = common.adapter(), .parse_special = parse_special_},
        context);
    const TrainingData& data = *opened.data;
    if (const int64_t count = opened.example_counts.value_or(PackedExamples::Counts{}).truncated;
        count > 0) {
      warn("{} of the examples are longer than --context {}, and their ends are not scored", count,
           context);
    }
    if (!data.is_packed()) {
      const int64_t count = data.validation_token_count();
      if (count < 2)
        fail("{} has {} tokens; evaluation needs 2 or more", data_paths_[0].string(), count);
      context = std::min(context, count - 1);
    }

    const ScoredRows rows = data.validation_rows(context);
    const int64_t batch =
        std::clamp<int64_t>(batch_.value_or(default_batch_tokens / context), 1, rows.count);
    const Model model = common.load_for_inference(source);
    model.check_ids(data.sample());
    const Evaluation result = Evaluator(model, batch, context, nullptr, data.is_packed())(rows);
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
  std::vector<Path> data_paths_;
  bool parse_special_ = false;
  std::optional<int64_t> context_;
  std::optional<int64_t> batch_;
};

}  // namespace

std::unique_ptr<Command> eval_command() { return std::make_unique<Eval>(); }

}  // namespace ingot::cli
