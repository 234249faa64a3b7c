#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "command.h"
#include "core/error.h"
#include "generation.h"
#include "ingot/compare.h"
#include "ingot/evaluate.h"
#include "ingot/open_data.h"
#include "output.h"

namespace ingot::cli {
namespace {

// More fills a GPU better, and needs more memory for the logits.
constexpr int64_t default_batch_tokens = 2048;

/// A GGUF pads its tokenizer to the size of the model's vocabulary, so only the ids that both
/// tokenizers have are compared.
void require_same_vocabulary(const ModelSource& model, const ModelSource& reference) {
  const int64_t size = load_config(model).vocabulary_size;
  if (const int64_t other = load_config(reference).vocabulary_size; other != size) {
    fail("--against needs the same vocabulary, but {} has {} tokens and {} has {}", model.name(),
         size, reference.name(), other);
  }
  const Tokenizer own = Tokenizer::load(model);
  const Tokenizer other = Tokenizer::load(reference);
  for (int32_t id = 0; id < std::min(own.vocabulary_size(), other.vocabulary_size()); ++id) {
    if (own.token_bytes(id) == other.token_bytes(id)) continue;
    fail("--against needs the same vocabulary, but token {} is {:?} in {} and {:?} in {}", id,
         own.token_bytes(id), model.name(), other.token_bytes(id), reference.name());
  }
}

void require_finite(double value, std::string_view what) {
  if (std::isfinite(value)) return;
  fail("{} is not finite. Try --dtype f32, or check the model's weights.", what);
}

Json to_json(const Evaluation& result) {
  return {{"loss", result.loss},
          {"perplexity", std::exp(result.loss)},
          {"accuracy", result.accuracy},
          {"tokens", result.tokens}};
}

std::string to_text(const Evaluation& result) {
  return fmt::format("loss {:.4f}  perplexity {:.3f}  accuracy {:.1f}%  over {} tokens\n",
                     result.loss, std::exp(result.loss), 100 * result.accuracy, result.tokens);
}

void report(const Evaluation& result, bool as_json) {
  require_finite(result.loss, "the loss");
  as_json ? print_json(to_json(result)) : print_text(to_text(result));
}

void report(const Comparison& result, bool as_json) {
  require_finite(result.model.loss, "the loss");
  require_finite(result.reference.loss, "the reference's loss");
  require_finite(result.kl_divergence, "the KL divergence");
  if (as_json) {
    Json json = to_json(result.model);
    json.update({{"kl_divergence", result.kl_divergence},
                 {"same_top_token", result.same_top_token},
                 {"reference", to_json(result.reference)}});
    return print_json(json);
  }
  print_text(fmt::format("model      {}reference  {}KL divergence {:.6f}  same top token {:.2f}%\n",
                         to_text(result.model), to_text(result.reference), result.kl_divergence,
                         100 * result.same_top_token));
}

class Eval final : public Command {
 public:
  Flags flags() override {
    return {model_flag(model_name_),
            data_flag(data_paths_, "A text or examples, all of which is scored, or token files"),
            columns_flag(columns_),
            parse_special_flag(parse_special_),
            only_once(text_flag("--against", "OTHER", reference_name_,
                                "Also give the KL divergence from this model's predictions")),
            count_flag("--context", context_, 1,
                       "Tokens in a window (default: the model's, up to 2048)"),
            count_flag("--batch", batch_, 1, "Windows that go through the model together")};
  }

  int run(const CommonOptions& given) override {
    const auto [source, common] = given.with_model(model_name_);
    int64_t context = context_for(source, "model");
    std::optional<ModelSource> reference;
    if (reference_name_) {
      reference = open_source(*reference_name_);
      require_same_vocabulary(source, *reference);
      context = std::min(context, context_for(*reference, "reference"));
    }
    const OpenedData opened = open_evaluation_data(data_paths_,
                                                   {.pretrained = source,
                                                    .hub = hub_with_progress(),
                                                    .adapter = common.adapter(),
                                                    .parse_special = parse_special_},
                                                   context, columns_);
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
    // Without a cache, a step is as long as the batch, and keeps all its logits.
    PlannedRun planned;
    planned.spare_bytes =
        size_of(DType::f32, batch * context * load_config(source).vocabulary_size);
    planned.engine.context = context;
    planned.engine.cache_tokens = planned.engine.step_tokens = batch * context;
    const Model model = reference ? common.load_for_inference(source)
                                  : common.load_placed(source, common.open_devices(), planned);
    model.check_ids(data.sample());
    if (reference) {
      const Model other =
          load_model(*reference, model.device(), {.dtype = model.dtype(), .trainable = false});
      report(compare(model, other, rows, batch), common.json);
    } else {
      report(Evaluator(model, batch, context, nullptr, data.is_packed())(rows), common.json);
    }
    return 0;
  }

 private:
  int64_t context_for(const ModelSource& source, std::string_view role) const {
    const int64_t most = load_config(source).context;
    if (context_ > most)
      fail("--context {} is longer than the {}'s context of {}", *context_, role, most);
    return context_.value_or(std::min(most, default_batch_tokens));
  }

  std::string model_name_;
  std::optional<std::string> reference_name_;
  std::vector<Path> data_paths_;
  Columns columns_;
  bool parse_special_ = false;
  std::optional<int64_t> context_;
  std::optional<int64_t> batch_;
};

}  // namespace

std::unique_ptr<Command> eval_command() { return std::make_unique<Eval>(); }

}  // namespace ingot::cli
