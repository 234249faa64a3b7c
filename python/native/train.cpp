#include "ingot/train.h"

#include "bindings.h"
#include "ingot/adapter.h"
#include "ingot/contrastive.h"
#include "ingot/error.h"
#include "ingot/reinforce.h"
#include "ingot/text_model.h"

namespace ingot::python {
namespace {

using Path = std::filesystem::path;
using Count = std::optional<int64_t>;

nb::dict to_dict(const TrainRecord& record) {
  nb::dict result;
  result["step"] = record.step;
  result["train_loss"] = record.train_loss;
  result["validation_loss"] =
      record.validation ? std::optional(record.validation->loss) : std::nullopt;
  result["tokens_per_second"] = record.tokens_per_second;
  for (const auto& [name, value] : record.measures) result[name.c_str()] = value;
  return result;
}

/// An exception ends the run at once, as the step cannot be taken.
Reward reward_by(const nb::object& function, Callbacks& callbacks) {
  return [&](std::span<const Attempt> attempts) {
    std::vector<double> scores;
    callbacks.run([&] {
      const nb::object parse = nb::module_::import_("json").attr("loads");
      for (const Attempt& it : attempts)
        scores.push_back(nb::cast<double>(nb::float_(function(parse(it.prompt.record), it.reply))));
    });
    callbacks.rethrow();
    return scores;
  };
}

/// What is minimised, apart from rewards.
class Aim {
 public:
  Aim(const std::optional<std::string>& name, const std::optional<Path>& teacher, bool is_by_reward)
      : name_(name.value_or(is_by_reward ? "grpo" : "")), teacher_(teacher) {
    if (name && name_ != "dpo" && name_ != "distill" && name_ != "contrastive")
      throw Error("the objective is dpo, distill or contrastive, not " + name_);
    if (name && is_by_reward) throw Error("objective and reward exclude each other");
    if ((name_ == "distill") != teacher.has_value()) throw Error("distill and teacher go together");
  }

  RecordUse use() const {
    if (name_ == "dpo") return RecordUse::preferences;
    if (name_ == "contrastive") return RecordUse::matches;
    return name_ == "grpo" ? RecordUse::prompts : RecordUse::examples;
  }

  TrainOptions options_for(const ModelSource& base) {
    const ModelConfig config = load_config(base);
    if (name_ != "contrastive")
      return use() == RecordUse::examples ? fine_tuning_options(config) : alignment_options(config);
    rules = EmbeddingRules::read(base, config);
    rules->max_tokens = std::min(config.context, rules->max_tokens > 0 ? rules->max_tokens : 512);
    TrainOptions options = contrastive_options(config);
    options.embedding_files = rules->files;
    return options;
  }

  std::shared_ptr<const Objective> objective(const Model& model, const Tokenizer& tokenizer,
                                             const std::function<Model()>& load_reference) const {
    if (name_ == "dpo") return preference_objective(load_reference());
    if (rules) return contrastive_objective(Embedder(model, *rules));
    if (!teacher_) return nullptr;
    require_shared_tokens(tokenizer, *teacher_, "teacher");
    return distillation_objective(
        load_model(*teacher_, model.device(), {.dtype = model.dtype(), .trainable = false}));
  }

  std::optional<EmbeddingRules> rules;

 private:
  std::string name_;
  std::optional<ModelSource> teacher_;
};

nb::dict run_training(const Path& data, const Path& out, const std::string& preset_name,
                      const std::optional<Path>& base, Count lora, Count steps, Count batch,
                      Count context, std::optional<float> learning_rate,
                      std::optional<uint64_t> seed, const std::string& device_name,
                      const std::optional<std::string>& dtype_name, bool resume, bool overwrite,
                      const nb::object& on_progress, const nb::object& reward, int64_t prompts,
                      int64_t replies, int64_t max_tokens,
                      const std::optional<std::string>& objective,
                      const std::optional<Path>& teacher) {
  const bool is_by_reward = !reward.is_none();
  if (is_by_reward && !base) throw Error("reward needs a base model");
  if (lora && !base) throw Error("lora needs a base model");
  if (resume && overwrite) throw Error("resume and overwrite exclude each other");
  Callbacks callbacks;
  TrainResult result;
  {
    const nb::gil_scoped_release unlocked;
    Preset preset = find_preset(preset_name);
    Aim aim(objective, teacher, is_by_reward);
    if (!base && aim.use() != RecordUse::examples) throw Error("this objective needs a base model");
    TokenizerChoice choice{.of_preset = teacher ? teacher->string() : preset.tokenizer};
    TrainOptions& options = preset.training;
    if (base) options = aim.options_for(choice.pretrained.emplace(*base));
    if (aim.rules && context) aim.rules->max_tokens = *context;
    options.steps = steps.value_or(options.steps);
    options.step.batch = batch.value_or(options.step.batch);
    options.step.context = context.value_or(options.step.context);
    options.step.seed = seed.value_or(options.step.seed);
    options.schedule.peak = learning_rate.value_or(options.schedule.peak);
    if (resume) options.start = StartMode::resume;
    if (overwrite) options.start = StartMode::overwrite;
    options.should_stop = [&](int64_t) { return callbacks.should_stop(); };
    options.on_progress = [&](const TrainRecord& record) {
      if (!on_progress.is_none()) callbacks.run([&] { on_progress(to_dict(record)); });
    };

    const OpenedData opened = open_training_data({.paths = {data},
                                                  .context = options.step.context,
                                                  .use = aim.use(),
                                                  .embedding = aim.rules},
                                                 choice);
    options.step.context = opened.context;
    options.chat_template = opened.chat_template;
    const Device device = Device::open(device_name);
    options.step.fp8_products = dtype_name == "fp8";
    const DType dtype = options.step.fp8_products ? DType::bf16 : dtype_for(device, dtype_name);
    Model model = choice.pretrained
                      ? load_model(*choice.pretrained, device, {.dtype = dtype, .trainable = !lora})
                      : new_model(preset, opened.tokenizer, device, dtype);
    const Model unadapted = model;
    if (lora && base)
      model = add_adapter(model,
                          {.rank = *lora, .base_name = base->string(), .seed = options.step.seed});
    options.step.objective = aim.objective(model, opened.tokenizer, [&] {
      return lora ? unadapted
                  : load_model(choice.pretrained.value(), device,
                               {.dtype = dtype, .trainable = false});
    });
    result = is_by_reward
                 ? reinforce(
                       model, opened.tokenizer, opened.prompts,
                       {{reward_by(reward, callbacks)}, "a function", prompts, replies, max_tokens},
                       out, options)
                 : train(model, opened.tokenizer, *opened.data, out, options);
  }
  callbacks.rethrow();
  return to_dict(result.best.value_or(result.last));
}

}  // namespace

void bind_train(nb::module_& module) {
  using namespace nb::literals;
  const nb::object none = nb::none();
  const ReinforceOptions usual;
  module.def("train", run_training, "data"_a, "out"_a, nb::kw_only(), "preset"_a = "char-tiny",
             "base"_a = none, "lora"_a = none, "steps"_a = none, "batch"_a = none,
             "context"_a = none, "learning_rate"_a = none, "seed"_a = none, "device"_a = "auto",
             "dtype"_a = none, "resume"_a = false, "overwrite"_a = false, "on_progress"_a = none,
             "reward"_a = none, "prompts"_a = usual.prompts, "replies"_a = usual.replies,
             "max_tokens"_a = usual.max_tokens, "objective"_a = none, "teacher"_a = none);
}

}  // namespace ingot::python
