#include "ingot/train.h"

#include "bindings.h"
#include "ingot/adapter.h"
#include "ingot/error.h"
#include "ingot/reinforce.h"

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

nb::dict run_training(const Path& data, const Path& out, const std::string& preset_name,
                      const std::optional<Path>& base, Count lora, Count steps, Count batch,
                      Count context, std::optional<float> learning_rate,
                      std::optional<uint64_t> seed, const std::string& device_name,
                      const std::optional<std::string>& dtype_name, bool resume, bool overwrite,
                      const nb::object& on_progress, const nb::object& reward, int64_t prompts,
                      int64_t replies, int64_t max_tokens) {
  const bool is_by_reward = !reward.is_none();
  if (is_by_reward && !base) throw Error("reward needs a base model");
  if (lora && !base) throw Error("lora needs a base model");
  if (resume && overwrite) throw Error("resume and overwrite exclude each other");
  Callbacks callbacks;
  TrainResult result;
  {
    const nb::gil_scoped_release unlocked;
    Preset preset = find_preset(preset_name);
    TokenizerChoice choice{.of_preset = preset.tokenizer};
    TrainOptions& options = preset.training;
    if (base)
      options = (is_by_reward ? alignment_options
                              : fine_tuning_options)(load_config(choice.pretrained.emplace(*base)));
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

    const OpenedData opened =
        open_training_data({.paths = {data},
                            .context = options.step.context,
                            .use = is_by_reward ? RecordUse::prompts : RecordUse::examples},
                           choice);
    options.chat_template = opened.chat_template;
    const Device device = Device::open(device_name);
    const DType dtype = dtype_for(device, dtype_name);
    Model model = choice.pretrained
                      ? load_model(*choice.pretrained, device, {.dtype = dtype, .trainable = !lora})
                      : new_model(preset, opened.tokenizer, device, dtype);
    if (lora && base)
      model = add_adapter(model,
                          {.rank = *lora, .base_name = base->string(), .seed = options.step.seed});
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
             "max_tokens"_a = usual.max_tokens);
}

}  // namespace ingot::python
