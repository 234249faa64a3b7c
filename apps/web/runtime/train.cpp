// Trains with a loop of its own around the library's step, because `ingot::train` is built around a
// folder of checkpoints, and a tab's files live in memory and die with it.

#include "ingot/train.h"

#include <algorithm>
#include <cmath>

#include "core/error.h"
#include "core/stopwatch.h"
#include "ingot/generate.h"
#include "runtime/methods.h"

namespace ingot::web {
namespace {

// Reading losses stalls the device, but only then can the page be told, or cancel the run.
constexpr double seconds_per_report = 0.1;

// Low enough for a young model to spell, and high enough that it does not repeat itself.
constexpr float sample_temperature = 0.8F;

// The command line's default would take a laptop's GPU longer than the steps between evaluations.
constexpr int64_t default_evaluation_tokens = 4096;

void read_options(const Call& call, TrainOptions& options) {
  options.evaluation_tokens = default_evaluation_tokens;
  call.read("steps", options.steps, 1);
  call.read("batch", options.step.batch, 1);
  call.read("context", options.step.context, 1);
  call.read("dropout", options.step.dropout, 1);
  call.read("seed", options.step.seed);
  call.read("learningRate", options.schedule.peak);
  call.read("warmup", options.schedule.warmup_steps, 0);
  call.read("evaluateEvery", options.evaluate_every, 0);
  call.read("evaluationTokens", options.evaluation_tokens, 0);
}

class Run {
 public:
  Run(Subject subject, const TrainOptions& options, const Call& call, TextData data)
      : subject_(std::move(subject)),
        options_(options),
        call_(call),
        data_(std::move(data)),
        step_(subject_.model, options.step),
        evaluator_(subject_.model, options.step.batch, options.step.context) {
    call.read("sampleTokens", sample_tokens_, 0);
  }

  Subject finish() {
    while (steps_done_ < options_.steps && !call_.is_cancelled()) {
      Value report = take_steps();
      if (evaluation_is_due() && !call_.is_cancelled()) evaluate(report);
      call_.emit(report);
    }
    return subject_;
  }

 private:
  bool evaluation_is_due() const {
    const int64_t every = options_.evaluate_every;
    return steps_done_ == options_.steps || (every > 0 && steps_done_ % every == 0);
  }

  Value take_steps() {
    const StepOptions& step = options_.step;
    const Stopwatch stopwatch;
    int64_t count = 0;
    do {
      step_.run(data_.batch(step.seed, steps_done_, step.row_count(), step.context),
                options_.schedule.at(steps_done_, options_.steps));
      ++steps_done_;
    } while (++count < steps_per_report_ && !evaluation_is_due());

    double loss = 0;
    for (const StepResult& result : step_.take_results()) loss += result.loss / double(count);
    if (!std::isfinite(loss)) {
      fail("the loss is not finite at step {}. Try a lower learning rate.", steps_done_);
    }
    const double steps_per_second = static_cast<double>(count) / stopwatch.seconds();
    steps_per_report_ = std::llround(std::clamp<double>(seconds_per_report * steps_per_second, 1,
                                                        TrainingStep::result_capacity));
    return object(
        {{"step", steps_done_},
         {"steps", options_.steps},
         {"loss", loss},
         {"tokensPerSecond", steps_per_second * static_cast<double>(step.token_count())}});
  }

  void evaluate(Value& report) const {
    report.set("validationLoss", evaluator_(data_.validation(), options_.evaluation_tokens).loss);
    if (sample_tokens_ == 0) return;
    const GenerateOptions options{.max_tokens = sample_tokens_,
                                  .sampling = {.temperature = sample_temperature}};
    report.set("sample", ingot::generate(subject_.model, subject_.tokenizer, "", options).text);
  }

  Subject subject_;
  const TrainOptions& options_;
  const Call& call_;
  TextData data_;
  TrainingStep step_;
  Evaluator evaluator_;
  int64_t sample_tokens_ = 0;
  int64_t steps_done_ = 0;
  int64_t steps_per_report_ = 1;
};

TextData encode(const Tokenizer& tokenizer, const Call& call, const TrainOptions& options) {
  TextData data(call["name"].text_or("the text"), tokenizer.encode(call["text"].text()));
  data.require_context(options.step.context);
  return data;
}

Subject train_new(const Device& device, const Call& call) {
  Preset preset = find_preset(call["preset"].text_or("char-tiny"));
  auto& [name, config, tokenizer_source, options] = preset;
  if (!tokenizer_source.empty()) call["preset"].reject("but a tab trains only character presets");
  read_options(call, options);
  call.read("layers", config.layer_count, 1);
  call.read("heads", config.head_count, 1);
  call.read("width", config.width, 1);

  const std::string& text = call["text"].text();
  if (text.empty()) fail("{} is empty", call["name"].text_or("the text"));
  const Tokenizer tokenizer = Tokenizer::from_characters(text);
  TextData data = encode(tokenizer, call, options);
  const Model model = new_model(preset, tokenizer, device);
  return Run({model, tokenizer}, options, call, std::move(data)).finish();
}

Subject fine_tune(const Device& device, const Call& call) {
  for (const char* option : {"preset", "layers", "heads", "width"}) {
    if (call[option].present()) call[option].reject("but `from` already decides the model");
  }
  const ModelSource source = call.source();
  TrainOptions options = fine_tuning_options(load_config(source));
  read_options(call, options);
  const Tokenizer tokenizer = Tokenizer::load(source);
  TextData data = encode(tokenizer, call, options);
  const Model model = load_model(source, device);
  model.check_ids(data.sample());
  return Run({model, tokenizer}, options, call, std::move(data)).finish();
}

}  // namespace

Subject train(const Device& device, const Call& call) {
  return call["source"].present() ? fine_tune(device, call) : train_new(device, call);
}

}  // namespace ingot::web
