#include <fmt/format.h>

#include <cmath>

#include "command.h"
#include "core/error.h"
#include "generation.h"
#include "model/outline.h"
#include "ops/fp8/products.h"
#include "output.h"
#include "progress.h"
#include "recipe.h"
#include "step_cost.h"
#include "timing.h"

namespace ingot::cli {
namespace {

constexpr double timed_seconds = 2;

/// Random weights, held as `load_model` holds those that are not trained.
Model frozen_model(const ModelConfig& config, const Device& device, DType dtype, uint64_t seed) {
  const ParameterSource random = ParameterSource::random(device, seed);
  const ParameterSource frozen([&](const ParameterInfo& info) {
    return cast(random.get(info.name, info.shape, info.initial).tensor.detach(),
                held_dtype(info.role, dtype, dtype, true));
  });
  return {config, frozen, dtype};
}

std::string describe(const Json& report) {
  const auto number = [&](const char* key) { return report.at(key).get<double>(); };
  const auto word = [&](const char* key) { return report.at(key).get<std::string>(); };
  return fmt::format(
      "{} in {} on {} ({}): {} parameters, {} tokens a step\n"
      "step        {:.3f} ms (median; {:.3f} to {:.3f}), {} launches\n"
      "tokens/s    {:.0f}\n"
      "TFLOP/s     {:.4g}, {:.0f}% of a large matmul's {:.4g}\n"
      "memory      {}\n"
      "first step  {:.2f} s after the start\n",
      word("preset"), word("dtype"), word("device"), word("hardware"),
      format_count(number("parameters")), number("tokens_per_step"), 1e3 * number("step_seconds"),
      1e3 * number("fastest_step_seconds"), 1e3 * number("slowest_step_seconds"),
      number("launches"), number("tokens_per_second"), number("tflops"),
      100 * number("share_of_matmul"), number("matmul_tflops"),
      format_bytes(report.at("memory_bytes")), number("first_step_seconds"));
}

class BenchTrain final : public Command {
 public:
  Flags flags() override {
    const Flag config = config_flag(recipe_, [](std::string name, ModelConfig model) {
      const TrainOptions training = fine_tuning_options(model);
      return Preset{.name = std::move(name), .model = std::move(model), .training = training};
    });
    const Flag from{"--from", "MODEL", "Train this model, as `train --from` would",
                    [this](const std::string& name) {
                      recipe_.name = name;
                      recipe_.model = load_config(pretrained_.emplace(open_source(name)));
                      recipe_.training = fine_tuning_options(recipe_.model);
                    }};
    return Flags{preset_flag(recipe_), config, from} + architecture_flags(recipe_.model) +
           lora_flags(lora_) + step_flags(recipe_.training.step) + storage_flags(storage_) +
           Flags{
               count_flag("--vocabulary", recipe_.model.vocabulary_size, 1, "Different token ids"),
               count_flag("--steps", step_count_, 1,
                          "Steps to time (default: two seconds' worth)")};
  }

  int run(const CommonOptions& common) override {
    const Stopwatch since_start;
    const Device device = common.for_training().open_device();
    const DType dtype = common.dtype_for(device);
    if (common.fp8_products) require_fp8_training(device, dtype);
    recipe_.training.step.fp8_products = common.fp8_products;
    // A profile is of one step, and of nothing else.
    const KernelObserver observer = device.observe({});
    const Model base = base_model(device, dtype, common.memory_bytes > 0);
    const Model model = lora_.is_wanted ? add_adapter(base, lora_.options) : base;
    Json report = measure(model, since_start, observer);

    const double matmul_tflops = matmul_rate(device, dtype) / 1e12;
    report["matmul_tflops"] = matmul_tflops;
    report["share_of_matmul"] = report["tflops"].get<double>() / matmul_tflops;
    common.json ? print_json(report) : print_text(describe(report));
    return 0;
  }

 private:
  Model base_model(const Device& device, DType dtype, bool may_stream) const {
    const StepOptions& step = recipe_.training.step;
    if (lora_.is_wanted) {
      return pretrained_ ? load_model(*pretrained_, device, {.dtype = dtype, .trainable = false})
                         : frozen_model(config_of(recipe_), device, dtype, step.seed);
    }
    const ModelConfig config = config_of(recipe_);
    const Storage storage = storage_.fitted(config, step, device, may_stream);
    if (pretrained_) return load_model(*pretrained_, device, {.dtype = dtype, .storage = storage});
    return {config, with_storage(ParameterSource::random(device, step.seed), storage, dtype),
            dtype};
  }

  Json measure(const Model& model, const Stopwatch& since_start,
               const KernelObserver& observer) const {
    const StepOptions& options = recipe_.training.step;
    TrainingStep step(model, options);
    const TextData data(
        "random data", random_ids((1 << 20) + 2 * options.context, model.config().vocabulary_size));
    int64_t steps_done = 0;
    // As in training, a step includes gathering and uploading its batch.
    const auto queue_step = [&] {
      step.run(data.batch(options.seed, steps_done, options.row_count(), options.context),
               recipe_.training.schedule.at(steps_done, recipe_.training.steps));
      ++steps_done;
    };
    queue_step();
    model.device().synchronize();
    const double first_step_seconds = since_start.seconds();

    model.device().observe(observer);
    const Timing timing = time_work(model.device(), queue_step, timed_seconds, step_count_);
    model.device().observe({});
    const StepResult last = step.take_results().back();
    const double rate = static_cast<double>(options.token_count()) / timing.median_seconds;
    Json report = {{"preset", recipe_.name},
                   {"device", model.device().name()},
                   {"hardware", model.device().info().hardware},
                   {"dtype", to_string(options.stated_dtype(model.dtype()))},
                   {"parameters", model.parameter_count()},
                   {"trained_parameters", trained_count(model)},
                   {"tokens_per_step", options.token_count()},
                   {"tokens_per_second", rate},
                   {"step_seconds", timing.median_seconds},
                   {"fastest_step_seconds", timing.fastest_seconds},
                   {"slowest_step_seconds", timing.slowest_seconds},
                   {"timed_steps", timing.call_count},
                   {"first_step_seconds", first_step_seconds},
                   {"memory_bytes", step.memory_bytes()},
                   {"launches", step.graph().launch_count()},
                   {"loss", last.loss},
                   {"gradient_norm", last.gradient_norm},
                   {"tflops", rate * operations_per_token(model, options.context) / 1e12}};
    if (!std::isfinite(last.loss)) fail("the loss is not finite, so the timing would mean nothing");
    return report;
  }

  Preset recipe_ = find_preset("char-tiny");
  std::optional<ModelSource> pretrained_;
  LoraChoice lora_;
  StorageChoice storage_;
  int64_t step_count_ = 0;
};

}  // namespace

std::unique_ptr<Command> bench_train_command() { return std::make_unique<BenchTrain>(); }

}  // namespace ingot::cli
