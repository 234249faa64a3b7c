#include "ingot/train.h"

#include <fmt/format.h>

#include <algorithm>
#include <csignal>

#include "command.h"
#include "core/error.h"
#include "interrupt.h"
#include "output.h"
#include "progress.h"
#include "recipe.h"
#include "training_data.h"

namespace ingot::cli {
namespace {

std::string_view name_of(TrainEnd end) {
  switch (end) {
    case TrainEnd::finished: return "finished";
    case TrainEnd::no_improvement: return "no_improvement";
    case TrainEnd::out_of_time: return "out_of_time";
    case TrainEnd::interrupted: return "interrupted";
  }
  return {};
}

/// Shows a run's progress, with a line that stays for each evaluation.
class Display {
 public:
  explicit Display(const TrainOptions& options) : options_(options) {}

  void show(const TrainRecord& record) {
    if (!first_step_) {
      first_step_ = record.step;
      since_first_.restart();
    }
    const std::string text =
        fmt::format("step {}/{}  loss {:.4f}  {} tokens/s", record.step, options_.steps,
                    record.train_loss, format_count(record.tokens_per_second));
    if (record.validation) {
      line_.print(fmt::format("{}  validation loss {:.4f}  accuracy {:.1f}%", text,
                              record.validation->loss, 100 * record.validation->accuracy));
    }
    line_.show(static_cast<double>(record.step) / static_cast<double>(options_.steps),
               fmt::format("{}  {} left", text, format_duration(seconds_left(record))));
  }

 private:
  double seconds_left(const TrainRecord& record) const {
    const double step_seconds =
        record.step > *first_step_
            ? since_first_.seconds() / static_cast<double>(record.step - *first_step_)
            : static_cast<double>(options_.step.token_count() * options_.step.share().count) /
                  record.tokens_per_second;
    const double left = step_seconds * static_cast<double>(options_.steps - record.step);
    if (options_.max_seconds == 0) return left;
    return std::min(left, options_.max_seconds - since_start_.seconds());
  }

  const TrainOptions& options_;
  ProgressLine line_;
  Stopwatch since_start_;
  Stopwatch since_first_;
  std::optional<int64_t> first_step_;
};

class Train final : public Command {
 public:
  Flags flags() override {
    const Flag from{"--from", "MODEL", "Continue a pretrained model instead of a preset's new one",
                    [this](const std::string& name) {
                      pretrained_ = open_source(name);
                      recipe_.training = fine_tuning_options(load_config(*pretrained_));
                    }};
    const Flags files{required(text_flag("--data", "PATH", data_path_,
                                         "A UTF-8 text, or token files as from `prepare`")),
                      required(text_flag("--out", "DIR", folder_, "Becomes a Hugging Face folder")),
                      from};
    const Flags tokenizer{text_flag("--tokenizer", "MODEL", tokenizer_.named,
                                    "Use this model's tokenizer; \"\" means characters"),
                          vocabulary_flag(tokenizer_.vocabulary_size)};
    return files +
           for_new_models(Flags{preset_flag(recipe_)} + architecture_flags(recipe_.model) +
                          tokenizer) +
           step_flags(recipe_.training.step) + schedule_flags() + run_flags();
  }

  int run(const CommonOptions& common) override {
    if (resume_ && overwrite_) throw UsageError("--resume and --overwrite exclude each other");
    TrainOptions& options = recipe_.training;
    options.start = resume_      ? StartMode::resume
                    : overwrite_ ? StartMode::overwrite
                                 : StartMode::fresh;
    options.max_seconds = 60 * minutes_;

    options.step.group = ProcessGroup::join();
    options.step.bucket_bytes = bucket_kib_ << 10;
    const bool reports = options.step.share().index == 0;

    tokenizer_.pretrained = pretrained_;
    tokenizer_.of_preset = recipe_.tokenizer;
    const auto [tokenizer, data] = open_training_data(data_path_, tokenizer_);
    data.require_context(options.step.context);
    const Model model = make_or_load_model(common, tokenizer);

    const Stopwatch stopwatch;
    options.should_stop = [](int64_t) { return caught_interrupt() != 0; };
    catch_interrupts();
    const TrainResult result = reports ? train_with_display(model, tokenizer, data)
                                       : train(model, tokenizer, data, folder_, options);
    if (reports) {
      common.json ? print_json(to_json(result, model, stopwatch.seconds()))
                  : print_text(summarize(result, stopwatch.seconds()));
    }
    if (result.end != TrainEnd::interrupted) return 0;
    // As the shell reports a program that a signal ended. It may have gone to another process.
    return 128 + (caught_interrupt() != 0 ? caught_interrupt() : SIGTERM);
  }

 private:
  Flags for_new_models(Flags flags) {
    for (Flag& flag : flags) {
      flag.apply = [this, name = flag.name, apply = flag.apply](const std::string& value) {
        if (pretrained_) throw UsageError(name + " describes a new model, so it excludes --from");
        apply(value);
      };
    }
    return flags;
  }

  Flags schedule_flags() {
    Schedule& schedule = recipe_.training.schedule;
    return {
        count_flag("--steps", recipe_.training.steps, 1, "Optimizer steps in the whole run"),
        number_flag("--lr", schedule.peak, unbounded, "Peak learning rate"),
        count_flag("--warmup", schedule.warmup_steps, 0, "Steps to reach the peak"),
        choice_flag<Decay>(
            "--schedule", schedule.decay,
            {{"cosine", Decay::cosine}, {"linear", Decay::linear}, {"constant", Decay::constant}},
            "How the rate falls after the warm-up"),
        number_flag("--final-lr-ratio", schedule.final_ratio, 1, "Last rate over the peak"),
    };
  }

  Flags run_flags() {
    TrainOptions& options = recipe_.training;
    return {
        count_flag("--eval-every", options.evaluate_every, 0,
                   "Steps between evaluations; 0 evaluates only at the end"),
        count_flag("--eval-tokens", options.evaluation_tokens, 0,
                   "Most tokens that an evaluation scores; 0 means all"),
        count_flag("--patience", options.patience, 0,
                   "Stop after this many evaluations without a new best"),
        number_flag("--minutes", minutes_, unbounded, "Stop after this long"),
        count_flag("--save-every", options.save_every, 0,
                   "Steps between checkpoints (default: about once a minute)"),
        count_flag("--bucket-kib", bucket_kib_, 1,
                   "Under mpirun, how much of the gradients is summed at a time"),
        switch_flag("--resume", resume_, "Continue the run in DIR; repeat its other flags"),
        switch_flag("--overwrite", overwrite_, "Replace the run or model in DIR"),
    };
  }

  Model make_or_load_model(const CommonOptions& common, const Tokenizer& tokenizer) {
    const std::shared_ptr<ProcessGroup>& group = recipe_.training.step.group;
    const Device device = group ? group->open_device(common.device_name, common.device_options)
                                : common.open_device();
    const DType dtype = common.dtype_for(device);
    if (pretrained_) return load_model(*pretrained_, device, {.dtype = dtype});

    ModelConfig& config = recipe_.model;
    // The preset's special tokens mean nothing in another vocabulary.
    if (config.vocabulary_size != tokenizer.vocabulary_size()) {
      config.vocabulary_size = tokenizer.vocabulary_size();
      config.begin_token.reset();
      config.end_tokens.clear();
    }
    return make_model(recipe_, device, dtype);
  }

  TrainResult train_with_display(const Model& model, const Tokenizer& tokenizer,
                                 const TextData& data) {
    const int process_count = recipe_.training.step.share().count;
    fmt::print(stderr, "Training {} parameters on {} tokens, in {} on {} ({}){}\n",
               format_count(static_cast<double>(model.parameter_count())),
               format_count(static_cast<double>(data.training().size())), to_string(model.dtype()),
               model.device().name(), model.device().info().hardware,
               process_count > 1 ? fmt::format(", in {} processes", process_count) : "");
    TrainOptions options = recipe_.training;
    options.on_start = [&](size_t memory_bytes) {
      memory_bytes_ = memory_bytes;
      fmt::print(stderr, "The run takes about {} of memory on {}\n", format_bytes(memory_bytes),
                 model.device().name());
    };
    Display display(options);
    options.on_progress = [&](const TrainRecord& record) { display.show(record); };
    return train(model, tokenizer, data, folder_, options);
  }

  Json to_json(const TrainResult& result, const Model& model, double seconds) const {
    const auto& best = result.best;
    return {{"steps", result.last.step},
            {"train_loss", result.last.train_loss},
            {"best_val_loss", best ? Json(best->validation->loss) : Json()},
            {"best_val_accuracy", best ? Json(best->validation->accuracy) : Json()},
            {"best_step", best ? Json(best->step) : Json()},
            {"tokens_per_second", result.tokens_per_second},
            {"seconds", seconds},
            {"skipped_steps", result.last.skipped_steps},
            {"stop_reason", name_of(result.end)},
            {"parameters", model.parameter_count()},
            {"memory_bytes", memory_bytes_},
            {"processes", recipe_.training.step.share().count},
            {"device", model.device().name()},
            {"dtype", to_string(model.dtype())},
            {"out", folder_}};
  }

  std::string summarize(const TrainResult& result, double seconds) const {
    std::string text =
        fmt::format("Reached step {} in {}, at {} tokens/s.\n", result.last.step,
                    format_duration(seconds), format_count(result.tokens_per_second));
    if (result.last.skipped_steps > 0) {
      text += fmt::format("{} steps were skipped, as their gradients were not finite.\n",
                          result.last.skipped_steps);
    }
    if (result.end == TrainEnd::no_improvement) text += "The validation loss stopped improving.\n";
    if (result.best) {
      text += fmt::format("{} holds the best model: validation loss {:.4f}, at step {}.\n", folder_,
                          result.best->validation->loss, result.best->step);
    }
    if (result.end == TrainEnd::interrupted || result.end == TrainEnd::out_of_time) {
      text += "A checkpoint is saved. To continue, repeat the command with --resume.\n";
    }
    return text;
  }

  Preset recipe_ = find_preset("char-tiny");
  std::optional<ModelSource> pretrained_;
  TokenizerChoice tokenizer_;
  std::string data_path_;
  std::string folder_;
  double minutes_ = 0;
  size_t bucket_kib_ = StepOptions().bucket_bytes >> 10;
  size_t memory_bytes_ = 0;
  bool resume_ = false;
  bool overwrite_ = false;
};

}  // namespace

std::unique_ptr<Command> train_command() { return std::make_unique<Train>(); }

}  // namespace ingot::cli
