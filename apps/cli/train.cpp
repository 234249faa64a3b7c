#include "ingot/train.h"

#include <fmt/format.h>

#include <cmath>
#include <csignal>
#include <set>

#include "command.h"
#include "core/error.h"
#include "generation.h"
#include "interrupt.h"
#include "objective_flags.h"
#include "ops/fp8/products.h"
#include "preview.h"
#include "recipe.h"
#include "sense_flags.h"
#include "step_cost.h"
#include "training_report.h"

namespace ingot::cli {
namespace {

using Kind = ObjectiveFlags::Kind;

// Up to which the context grows by itself. One stray record would make every row as long.
constexpr int64_t most_fitted_context = 8192;
// Of a text to embed, where the model does not say.
constexpr int64_t usual_text_tokens = 512;

class Train final : public Command {
 public:
  Flags flags() override {
    const Flag from{
        "--from", "MODEL", "Continue a pretrained model instead of a preset's new one",
        [this](const std::string& name) {
          const ModelConfig config = load_config(tokenizer_.pretrained.emplace(open_source(name)));
          const bool aligns = objective_.kind() == Kind::dpo || objective_.kind() == Kind::grpo;
          recipe_.training = aligns ? alignment_options(config) : fine_tuning_options(config);
          if (objective_.kind() == Kind::contrastive) {
            recipe_.training = contrastive_options(config);
            data_.embedding = EmbeddingRules::read(*tokenizer_.pretrained, config);
            recipe_.training.embedding_files = data_.embedding->files;
          }
          data_.most_context = std::min(config.context, most_fitted_context);
        }};
    const Flags tokenizer{text_flag("--tokenizer", "MODEL", tokenizer_.named,
                                    "Use this model's tokenizer; \"\" means characters"),
                          vocabulary_flag(tokenizer_.vocabulary_size)};
    const auto only_new = [this](const std::string& name) {
      if (tokenizer_.pretrained)
        throw UsageError(name + " describes a new model, so it excludes --from");
    };
    return watched(
        data_flags() + sense_flags_.flags() + objective_.flags() + Flags{from} +
            watched(Flags{preset_flag(recipe_), config_flag(recipe_, pretraining_preset)} +
                        architecture_flags(recipe_.model) + tokenizer,
                    only_new) +
            lora_flags(lora_) +
            Flags{
                patterns_flag("--freeze", frozen_,
                              "Leave these as they are, such as embed_tokens,layers.0"),
                repeatable(
                    {"--add-token", "TEXT", "With --lora, a new control token; may be repeated",
                     [this](const std::string& text) { tokenizer_.new_tokens.push_back(text); }})} +
            step_flags(recipe_.training.step) + storage_flags(storage_) + schedule_flags() +
            run_flags(),
        [this](const std::string& name) { given_.insert(name); });
  }

  int run(const CommonOptions& common) override {
    check_flags(common);
    TrainOptions& options = recipe_.training;
    options.start = resume_      ? StartMode::resume
                    : overwrite_ ? StartMode::overwrite
                                 : StartMode::fresh;
    options.max_seconds = 60 * minutes_;
    options.step.group = ProcessGroup::join();
    options.step.fp8_products = common.fp8_products;
    options.step.bucket_bytes = bucket_kib_ << 10;
    options.may_recompute = tokenizer_.pretrained || common.memory_bytes > 0;
    options.may_split_batch =
        options.may_recompute && !given_.contains("--batch") && !data_.embedding;

    const OpenedData opened = open_data(common);
    const bool reports = options.step.share().index == 0;
    if (reports && opened.example_counts) print_note(describe(*opened.example_counts));
    if (previews_) {
      if (reports) preview(opened, options.step, common.json);
      return 0;
    }
    objective_.open(opened);
    const Device device = open_device(common);
    if (common.fp8_products) require_fp8_training(device, DType::bf16);
    const double peak_rate =
        reports && opened.data ? peak_rate_of(device, common.dtype_for(device)) : 0;
    const Model model = make_or_load_model(common, device, opened.tokenizer);
    options.step.objective = objective_.make(model, reference_, data_.embedding);
    const ReinforceOptions rewarding = objective_.rewarding(reference_);
    if (epochs_ > 0) options.steps = steps_for_epochs(opened, rewarding.prompts);

    options.should_stop = [](int64_t) { return caught_interrupt() != 0; };
    catch_interrupts();
    catch_broken_pipes();
    std::optional<TrainingReport> report;
    if (reports) report.emplace(model, options, amount_of(opened), peak_rate);
    const TrainResult result =
        opened.data
            ? train(model, opened.tokenizer, *opened.data, folder_, options)
            : reinforce(model, opened.tokenizer, opened.prompts, rewarding, folder_, options);
    if (report) print_result(*report, result, opened, common.json);
    if (result.end != TrainEnd::interrupted) return 0;
    // As the shell reports a program that a signal ended. It may have gone to another process.
    return 128 + (caught_interrupt() != 0 ? caught_interrupt() : SIGTERM);
  }

 private:
  Flags data_flags() {
    return {
        data_flag(
            data_.paths,
            "A text, examples, a folder, a data set on the hub, or token files as from `prepare`"),
        {"--mix", "WEIGHT,...", "Take rows from each --data in these proportions",
         [this](const std::string& value) {
           data_.weights.clear();
           for (const std::string& item : split_at_commas(value))
             data_.weights.push_back(parse_number("--mix", item, 0, unbounded));
         }},
        repeatable(
            {"--val-data", "PATH", "Validate on this, and hold out nothing",
             [this](const std::string& path) { data_.validation_paths.emplace_back(path); }}),
        columns_flag(data_.columns),
        only_once(text_flag("--chat-template", "FILE", tokenizer_.chat_template,
                            "Jinja to use, and to save, in place of the model's own")),
        parse_special_flag(tokenizer_.parse_special),
        switch_flag("--preview", previews_,
                    "Only show some examples, with the tokens that are learnt"),
        text_flag("--out", "DIR", folder_,
                  "Becomes a Hugging Face folder, or with --lora a PEFT adapter")};
  }

  Flags schedule_flags() {
    Schedule& schedule = recipe_.training.schedule;
    return {
        count_flag("--steps", recipe_.training.steps, 1, "Optimizer steps in the whole run"),
        number_flag("--epochs", epochs_, 1e6, "Or as many steps as go through the data this often"),
        number_flag("--lr", schedule.peak, unbounded, "Peak learning rate"),
        count_flag("--warmup", schedule.warmup_steps, 0, "Steps to reach the peak"),
        choice_flag<Decay>(
            "--schedule", schedule.decay,
            {{"cosine", Decay::cosine},
             {"linear", Decay::linear},
             {"constant", Decay::constant},
             {"wsd", Decay::late}},
            "How the rate falls after the warm-up; wsd is steady until the last steps"),
        number_flag("--decay-share", schedule.late_share, 1, "Of the steps, in which wsd decays"),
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
        text_flag("--tensorboard", "DIR", options.tensorboard,
                  "Also write TensorBoard's events there"),
        switch_flag("--resume", resume_, "Continue the run in DIR; repeat its other flags"),
        switch_flag("--overwrite", overwrite_, "Replace the run or model in DIR"),
    };
  }

  void exclude(const char* first, const char* second) const {
    if (given_.contains(first) && given_.contains(second))
      throw UsageError(fmt::format("{} and {} exclude each other", first, second));
  }

  void check_flags(const CommonOptions& common) const {
    if (!given_.contains("--out") && !previews_) throw UsageError("--out is required");
    if (common.fp8_weights)
      throw UsageError("--quantize is for running a model, not for training it");
    exclude("--resume", "--overwrite");
    exclude("--tokenizer", "--vocabulary");
    exclude("--steps", "--epochs");
    exclude("--preset", "--config");
    if (given_.contains("--decay-share") && recipe_.training.schedule.decay != Decay::late)
      throw UsageError("--decay-share needs --schedule wsd");
    if (given_.contains("--epochs") && epochs_ == 0) throw UsageError("--epochs must be above 0");
    const bool continues = !common.adapter_name.empty();
    if (!tokenizer_.pretrained && (lora_.is_wanted || continues || !frozen_.empty()))
      throw UsageError("--lora, --adapter and --freeze need --from");
    if (continues && (lora_.is_wanted || !frozen_.empty()))
      throw UsageError(
          "--adapter goes on training that adapter, so it excludes --lora and --freeze");
    if (!storage_.is_usual() && (lora_.is_wanted || continues))
      throw UsageError("--weights, --stream and --shard are for training without an adapter");
    if (!tokenizer_.new_tokens.empty() &&
        (!lora_.is_wanted || objective_.kind() != Kind::next_token))
      throw UsageError("--add-token needs --lora, and the usual --objective");
    if (objective_.kind() == Kind::contrastive && (!tokenizer_.pretrained || previews_))
      throw UsageError("--objective contrastive needs --from, and has no --preview");
    if (!tokenizer_.pretrained && objective_.record_use() != RecordUse::examples)
      throw UsageError("--objective dpo and grpo need --from");
    if (objective_.kind() == Kind::grpo &&
        (given_.contains("--context") || given_.contains("--accumulate")))
      throw UsageError(
          "--objective grpo takes --max-tokens and --prompts in place of --context and "
          "--accumulate");
    if (!previews_) objective_.check();
  }

  OpenedData open_data(const CommonOptions& common) {
    StepOptions& step = recipe_.training.step;
    if (given_.contains("--context")) data_.most_context = 0;
    if (data_.embedding) {
      int64_t& length = data_.embedding->max_tokens;
      const int64_t context = load_config(*tokenizer_.pretrained).context;
      length = std::min(context, given_.contains("--context") ? step.context
                                 : length > 0                 ? length
                                                              : usual_text_tokens);
    } else if (resume_ && data_.most_context > 0) {
      const std::optional<RunSizes> earlier =
          step.share().index == 0 ? sizes_of_run(folder_) : std::nullopt;
      std::array context{earlier ? static_cast<double>(earlier->context) : 0};
      if (step.group) step.group->sum(context);
      if (context[0] > 0) step.context = data_.most_context = static_cast<int64_t>(context[0]);
    }
    data_.context = step.context;
    data_.use = objective_.record_use();
    if (tokenizer_.pretrained && objective_.kind() == Kind::next_token)
      data_.senses = [&] { return senses(common); };
    tokenizer_.adapter = common.adapter();
    tokenizer_.of_preset =
        objective_.teacher_name().empty() ? recipe_.tokenizer : objective_.teacher_name();
    OpenedData opened = open_training_data(data_, tokenizer_);
    step.context = opened.context;
    recipe_.training.chat_template = opened.chat_template;
    if (opened.data) opened.data->require_context(step.context);
    return opened;
  }

  int64_t steps_for_epochs(const OpenedData& opened, int64_t prompts_in_step) const {
    const StepOptions& step = recipe_.training.step;
    const int64_t count = opened.example_counts ? opened.example_counts->rows
                          : opened.data ? (opened.data->training_token_count() - 1) / step.context
                                        : std::ssize(opened.prompts.training);
    const int64_t in_step = (opened.data ? step.row_count() : prompts_in_step) * step.share().count;
    return static_cast<int64_t>(
        std::ceil(epochs_ * static_cast<double>(count) / static_cast<double>(in_step)));
  }

  static std::string amount_of(const OpenedData& opened) {
    if (!opened.data) return fmt::format("{} prompts", opened.prompts.training.size());
    return format_count(static_cast<double>(opened.data->training_token_count())) + " tokens";
  }

  /// They are loaded for the first record that needs them.
  Senses senses(const CommonOptions& common) {
    if (senses_) return *senses_;
    const ModelSource& source = *tokenizer_.pretrained;
    senses_ = sense_flags_.load(source, common.load_tokenizer(source), open_device(common),
                                common.dtype_for(open_device(common)));
    if (!lora_.is_wanted && !tokenizer_.adapter)
      fail("pictures and sounds need --lora, as a whole model would be saved without its towers");
    return *senses_;
  }

  Device open_device(const CommonOptions& given) {
    if (device_) return *device_;
    const CommonOptions common = given.for_training();
    const std::shared_ptr<ProcessGroup>& group = recipe_.training.step.group;
    return device_.emplace(
        group ? group->open_device(common.only_device_name(), common.device_options)
              : common.open_device());
  }

  Model with_new_adapter(const Model& base, const ModelSource& source,
                         const Tokenizer& tokenizer) const {
    LoraOptions options = lora_.options;
    options.excluded = frozen_;
    options.base_name = source.name();
    options.seed = recipe_.training.step.seed;
    options.new_token_count = std::ssize(tokenizer_.new_tokens);
    if (options.new_token_count > 0)
      options.first_new_token = tokenizer.vocabulary_size() - options.new_token_count;
    return add_adapter(base, options);
  }

  Model make_or_load_model(const CommonOptions& common, const Device& device,
                           const Tokenizer& tokenizer) {
    const DType dtype = common.dtype_for(device);
    const StepOptions& step = recipe_.training.step;
    const auto storage_for = [&](const ModelConfig& config) {
      return storage_.fitted(config, step, device, common.memory_bytes > 0);
    };
    if (!tokenizer_.pretrained) {
      recipe_.model = config_of(recipe_);
      ModelConfig sized = recipe_.model;
      sized.vocabulary_size = tokenizer.vocabulary_size();
      return new_model(recipe_, tokenizer, device, dtype, storage_for(sized));
    }

    const ModelSource& source = *tokenizer_.pretrained;
    const bool adapts = lora_.is_wanted || tokenizer_.adapter;
    const Storage storage =
        !adapts && frozen_.empty() ? storage_for(load_config(source)) : storage_.as_given(step);
    const auto load_frozen = [&] {
      return load_model(source, device, {.dtype = dtype, .trainable = false});
    };
    if (objective_.needs_reference()) reference_ = load_frozen();
    if (!adapts)
      return load_model(source, device, {.dtype = dtype, .frozen = frozen_, .storage = storage});
    const Model base = reference_ ? *reference_ : load_frozen();
    return tokenizer_.adapter ? load_adapter(base, *tokenizer_.adapter, {.trainable = true})
                              : with_new_adapter(base, source, tokenizer);
  }

  void print_result(TrainingReport& report, const TrainResult& result, const OpenedData& opened,
                    bool as_json) const {
    report.finish();
    if (!as_json) return print_text(report.summarize(result, folder_));
    Json json = report.to_json(result, folder_);
    if (const auto& counts = opened.example_counts) {
      json["examples"] = counts->examples;
      json["truncated_examples"] = counts->truncated;
      json["dropped_examples"] = counts->dropped;
    }
    print_json(json);
  }

  Preset recipe_ = find_preset("char-tiny");
  DataRequest data_;
  TokenizerChoice tokenizer_{.hub = hub_with_progress()};
  ObjectiveFlags objective_;
  LoraChoice lora_;
  StorageChoice storage_;
  std::vector<std::string> frozen_;
  std::optional<Model> reference_;
  std::optional<Device> device_;
  SenseFlags sense_flags_;
  std::optional<Senses> senses_;
  std::set<std::string> given_;  // The flags' names.
  std::string folder_;
  double epochs_ = 0;
  double minutes_ = 0;
  size_t bucket_kib_ = StepOptions().bucket_bytes >> 10;
  bool previews_ = false;
  bool resume_ = false;
  bool overwrite_ = false;
};

}  // namespace

std::unique_ptr<Command> train_command() { return std::make_unique<Train>(); }

}  // namespace ingot::cli
