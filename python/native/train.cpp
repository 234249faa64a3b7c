#include "ingot/train.h"

#include "bindings.h"
#include "ingot/adapter.h"
#include "ingot/error.h"
#include "ingot/open_data.h"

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
  return result;
}

Model continued(const ModelSource& base, Count lora, uint64_t seed, const Device& device,
                DType dtype) {
  Model model = load_model(base, device, {.dtype = dtype, .trainable = !lora});
  if (!lora) return model;
  return add_adapter(model, {.rank = *lora, .base_name = base.name(), .seed = seed});
}

nb::dict run_training(const Path& data, const Path& out, const std::string& preset_name,
                      const std::optional<Path>& base, Count lora, Count steps, Count batch,
                      Count context, std::optional<float> learning_rate,
                      std::optional<uint64_t> seed, const std::string& device_name,
                      const std::optional<std::string>& dtype_name, bool resume, bool overwrite,
                      const nb::object& on_progress) {
  if (lora && !base) throw Error("lora needs a base model");
  if (resume && overwrite) throw Error("resume and overwrite exclude each other");
  Callbacks callbacks;
  TrainResult result;
  {
    const nb::gil_scoped_release unlocked;
    Preset preset = find_preset(preset_name);
    TokenizerChoice choice{.of_preset = preset.tokenizer};
    TrainOptions& options = preset.training;
    if (base) options = fine_tuning_options(load_config(choice.pretrained.emplace(*base)));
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

    const OpenedData opened = open_training_data(data, choice, options.step.context);
    options.chat_template = opened.chat_template;
    const Device device = Device::open(device_name);
    const DType dtype = dtype_for(device, dtype_name);
    const Model model = base ? continued(*choice.pretrained, lora, options.step.seed, device, dtype)
                             : new_model(preset, opened.tokenizer, device, dtype);
    result = train(model, opened.tokenizer, *opened.data, out, options);
  }
  callbacks.rethrow();
  return to_dict(result.best.value_or(result.last));
}

}  // namespace

void bind_train(nb::module_& module) {
  using namespace nb::literals;
  const nb::object none = nb::none();
  module.def("train", run_training, "data"_a, "out"_a, nb::kw_only(), "preset"_a = "char-tiny",
             "base"_a = none, "lora"_a = none, "steps"_a = none, "batch"_a = none,
             "context"_a = none, "learning_rate"_a = none, "seed"_a = none, "device"_a = "auto",
             "dtype"_a = none, "resume"_a = false, "overwrite"_a = false, "on_progress"_a = none);
}

}  // namespace ingot::python
