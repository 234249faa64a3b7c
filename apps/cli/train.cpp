#include "ingot/train.h"

#include <fmt/format.h>

#include <csignal>

#include "command.h"
#include "core/error.h"
#include "generation.h"
#include "ingot/open_data.h"
#include "interrupt.h"
#include "output.h"
#include "progress.h"
#include "recipe.h"
#include "training_display.h"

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

int64_t trainable_count(const Model& model) {
  int64_t count = 0;
  for (const auto& [name, tensor] : model.trainable_parameters()) count += tensor.element_count();
  return count;
}

std::string describe_parameters(const Model& model) {
  std::string all = format_count(static_cast<double>(model.parameter_count()));
  const int64_t trainable = trainable_count(model);
  if (trainable == model.parameter_count()) return all;
  return format_count(static_cast<double>(trainable)) + " of " + all;
}

std::string describe(const PackedExamples::Counts& counts) {
  std::string text = fmt::format("{} examples: {} truncated, {} held out. An epoch is {} rows.\n",
                                 counts.examples, counts.truncated, counts.held_out, counts.rows);
  if (counts.dropped == 0) return text;
  return text + fmt::format(
                    "{} of the truncated have nothing left to learn, and are left out. "
                    "A larger --context would keep them.\n",
                    counts.dropped);
}

class Train final : public Command {
 public:
  Flags flags() override {
    const Flag from{"--from", "MODEL", "Continue a pretrained model instead of a preset's new one",
                    [this](const std::string& name) {
                      pretrained_ = open_source(name);
                      recipe_.training = fine_tuning_options(load_config(*pretrained_));
                    }};
    const Flags files{
        data_flag(data_paths_, "A text, examples, or token files as from `prepare`"),
        parse_special_flag(tokenizer_.parse_special),
        required(text_flag("--out", "DIR", folder_,
                           "Becomes a Hugging Face folder, or with --lora a PEFT adapter")),
        from};
    const Flags tokenizer{text_flag("--tokenizer", "MODEL", tokenizer_.named,
                                    "Use this model's tokenizer; \"\" means characters"),
                          vocabulary_flag(tokenizer_.vocabulary_size)};
    return files +
           for_new_models(Flags{preset_flag(recipe_)} + architecture_flags(recipe_.model) +
                          tokenizer) +
           lora_flags(lora_) +
           Flags{patterns_flag("--freeze", frozen_,
                               "Leave these as they are, such as embed_tokens,layers.0")} +
           step_flags(recipe_.training.step) + schedule_flags() + run_flags();
  }

  int run(const CommonOptions& common) override {
    if (common.fp8_weights)
      throw UsageError("--quantize is for running a model, not for training it");
    if (resume_ && overwrite_) throw UsageError("--resume and --overwrite exclude each other");
    if (tokenizer_.named && tokenizer_.vocabulary_size > 0) {
      throw UsageError("--tokenizer and --vocabulary exclude each other");
    }
    check_fine_tuning_flags(common);
    TrainOptions& options = recipe_.training;
    options.start = resume_      ? StartMode::resume
                    : overwrite_ ? StartMode::overwrite
                                 : StartMode::fresh;
    options.max_seconds = 60 * minutes_;

    options.step.group = ProcessGroup::join();
    options.step.bucket_bytes = bucket_kib_ << 10;
    const bool reports = options.step.share().index == 0;

    tokenizer_.pretrained = pretrained_;
    tokenizer_.adapter = common.adapter();
    tokenizer_.of_preset = recipe_.tokenizer;
    const OpenedData opened = open_training_data(data_paths_, tokenizer_, options.step.context);
    const Tokenizer& tokenizer = opened.tokenizer;
    const TrainingData& data = *opened.data;
    options.chat_template = opened.chat_template;
    examples_ = opened.example_counts;
    data.require_context(options.step.context);
    const Model model = make_or_load_model(common, tokenizer);

    const Stopwatch stopwatch;
    options.should_stop = [](int64_t) { return caught_interrupt() != 0; };
    catch_interrupts();
    catch_broken_pipes();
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
  void check_fine_tuning_flags(const CommonOptions& common) const {
    const bool continues = !common.adapter_name.empty();
    if (!pretrained_ && (lora_.is_wanted || continues || !frozen_.empty())) {
      throw UsageError("--lora, --adapter and --freeze need --from");
    }
    if (continues && (lora_.is_wanted || !frozen_.empty())) {
      throw UsageError(
          "--adapter goes on training that adapter, so it excludes --lora and --freeze");
    }
  }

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

  Model load_pretrained(const ModelSource& source, const Device& device, DType dtype,
                        const std::string& adapter_name) const {
    if (!lora_.is_wanted && adapter_name.empty()) {
      return load_model(source, device, {.dtype = dtype, .frozen = frozen_});
    }
    const Model base = load_model(source, device, {.dtype = dtype, .trainable = false});
    if (!lora_.is_wanted) return load_adapter(base, open_source(adapter_name), {.trainable = true});
    LoraOptions options = lora_.options;
    options.excluded = frozen_;
    options.base_name = source.name();
    options.seed = recipe_.training.step.seed;
    return add_adapter(base, options);
  }

  Model make_or_load_model(const CommonOptions& common, const Tokenizer& tokenizer) {
    const std::shared_ptr<ProcessGroup>& group = recipe_.training.step.group;
    const Device device = group
                              ? group->open_device(common.only_device_name(), common.device_options)
                              : common.open_device();
    const DType dtype = common.dtype_for(device);
    const StepOptions& step = recipe_.training.step;
    if (pretrained_) {
      if (!lora_.is_wanted && common.adapter_name.empty() && frozen_.empty()) {
        require_room_to_train(load_config(*pretrained_), step, device);
      }
      return load_pretrained(*pretrained_, device, dtype, common.adapter_name);
    }

    recipe_.model = config_of(recipe_);
    ModelConfig sized = recipe_.model;
    sized.vocabulary_size = tokenizer.vocabulary_size();
    require_room_to_train(sized, step, device);
    return new_model(recipe_, tokenizer, device, dtype);
  }

  TrainResult train_with_display(const Model& model, const Tokenizer& tokenizer,
                                 const TrainingData& data) {
    if (examples_) print_note(describe(*examples_));
    const int process_count = recipe_.training.step.share().count;
    print_note(fmt::format(
        "Training {} parameters on {} tokens, in {} on {} ({}){}\n", describe_parameters(model),
        format_count(static_cast<double>(data.training_token_count())), to_string(model.dtype()),
        model.device().name(), model.device().info().hardware,
        process_count > 1 ? fmt::format(", in {} processes", process_count) : ""));
    TrainOptions options = recipe_.training;
    options.on_start = [&](size_t memory_bytes) {
      memory_bytes_ = memory_bytes;
      print_note(fmt::format("The run takes about {} of memory on {}\n", format_bytes(memory_bytes),
                             model.device().name()));
    };
    TrainingDisplay display(options);
    options.on_progress = [&](const TrainRecord& record) { display.show(record); };
    return train(model, tokenizer, data, folder_, options);
  }

  Json to_json(const TrainResult& result, const Model& model, double seconds) const {
    const auto& best = result.best;
    Json json{{"steps", result.last.step},
              {"train_loss", result.last.train_loss},
              {"best_val_loss", best ? Json(best->validation->loss) : Json()},
              {"best_val_accuracy", best ? Json(best->validation->accuracy) : Json()},
              {"best_step", best ? Json(best->step) : Json()},
              {"tokens_per_second", result.tokens_per_second},
              {"seconds", seconds},
              {"skipped_steps", result.last.skipped_steps},
              {"stop_reason", name_of(result.end)},
              {"parameters", model.parameter_count()},
              {"trainable_parameters", trainable_count(model)},
              {"memory_bytes", memory_bytes_},
              {"processes", recipe_.training.step.share().count},
              {"device", model.device().name()},
              {"dtype", to_string(model.dtype())},
              {"out", folder_}};
    if (examples_) {
      json["examples"] = examples_->examples;
      json["truncated_examples"] = examples_->truncated;
      json["dropped_examples"] = examples_->dropped;
    }
    return json;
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
  LoraChoice lora_;
  std::vector<std::string> frozen_;
  TokenizerChoice tokenizer_{.hub = hub_with_progress()};
  std::optional<PackedExamples::Counts> examples_;
  std::vector<Path> data_paths_;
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
