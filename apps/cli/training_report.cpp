#include "training_report.h"

#include <fmt/format.h>

#include <algorithm>

#include "core/error.h"
#include "step_cost.h"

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

std::string describe_parameters(const Model& model) {
  std::string all = format_count(static_cast<double>(model.parameter_count()));
  const int64_t trainable = trained_count(model);
  if (trainable == model.parameter_count()) return all;
  return format_count(static_cast<double>(trainable)) + " of " + all;
}

std::string describe_fit(const StepOptions& step, int64_t layer_count) {
  return fmt::format(
      "To fit the memory, a step takes --batch {} --accumulate {}{}{}\n", step.batch,
      step.accumulate,
      step.recompute
          ? fmt::format(", and recomputes {} of {} layers",
                        layer_count - static_cast<int64_t>(step.kept_layers), layer_count)
          : "",
      step.offloads ? " from inputs in the host's memory" : "");
}

bool is_by_reward(const TrainRecord& record) { return record.measures.contains("reward"); }

std::string describe_training(const TrainRecord& record) {
  const auto& measures = record.measures;
  if (const auto use = measures.find("experts_in_use"); use != measures.end())
    return fmt::format("loss {:.4f}  experts in use {:.0f}%", record.train_loss, 100 * use->second);
  if (!is_by_reward(record)) return fmt::format("loss {:.4f}", record.train_loss);
  return fmt::format("reward {:.3f}  length {:.1f}  gap {:.1e}", measures.at("reward"),
                     measures.at("reply_tokens"), measures.at("log_probability_gap"));
}

std::string describe_validation(const TrainRecord& record, const Evaluation& scores) {
  return is_by_reward(record) ? fmt::format("validation reward {:.3f}", scores.accuracy)
                              : fmt::format("validation loss {:.4f}", scores.loss);
}

}  // namespace

std::string describe(const PackedExamples::Counts& counts) {
  std::string text = fmt::format("{} examples: {} truncated, {} held out. An epoch is {} rows.\n",
                                 counts.examples, counts.truncated, counts.held_out, counts.rows);
  if (counts.dropped == 0) return text;
  return text + fmt::format(
                    "{} of the truncated have nothing left to learn, and are left out. "
                    "A larger --context would keep them.\n",
                    counts.dropped);
}

TrainingReport::TrainingReport(const Model& model, TrainOptions& options, const std::string& amount,
                               double peak_rate)
    : model_(model),
      options_(options),
      peak_tokens_per_second_(peak_rate * options.step.share().count /
                              operations_per_token(model, options.step.context)) {
  const int process_count = options.step.share().count;
  print_note(fmt::format("Training {} parameters on {}, in {} on {} ({}){}\n",
                         describe_parameters(model), amount,
                         to_string(options.step.stated_dtype(model.dtype())), model.device().name(),
                         model.device().info().hardware,
                         process_count > 1 ? fmt::format(", in {} processes", process_count) : ""));
  options.on_fit = [this](const StepOptions& step) {
    print_note(describe_fit(step, model_.config().layer_count));
  };
  options.on_start = [this](size_t memory_bytes) {
    memory_bytes_ = memory_bytes;
    print_note(fmt::format("The run takes about {} of memory on {}\n", format_bytes(memory_bytes),
                           model_.device().name()));
  };
  options.on_progress = [this](const TrainRecord& record) { show(record); };
}

void TrainingReport::show(const TrainRecord& record) {
  if (!line_) return;
  if (!first_step_) {
    first_step_ = record.step;
    since_first_.restart();
  }
  std::string text = fmt::format("step {}/{}  {}  {} tokens/s", record.step, options_.steps,
                                 describe_training(record), format_count(record.tokens_per_second));
  if (peak_tokens_per_second_ > 0)
    text += fmt::format(" ({:.0f}% of the GPU)",
                        100 * record.tokens_per_second / peak_tokens_per_second_);
  if (const auto& scores = record.validation) {
    line_->print(fmt::format(
        "{}  {}{}", text, describe_validation(record, *scores),
        is_by_reward(record) ? "" : fmt::format("  accuracy {:.1f}%", 100 * scores->accuracy)));
  }
  line_->show(static_cast<double>(record.step) / static_cast<double>(options_.steps),
              fmt::format("{}  {} left", text, format_duration(seconds_left(record))));
}

double TrainingReport::seconds_left(const TrainRecord& record) const {
  const int64_t timed_steps = record.step - first_step_.value_or(0);
  const double step_seconds =
      timed_steps > 0 ? since_first_.seconds() / static_cast<double>(timed_steps)
      : is_by_reward(record)
          ? since_start_.seconds()
          : static_cast<double>(options_.step.token_count() * options_.step.share().count) /
                record.tokens_per_second;
  const double left = step_seconds * static_cast<double>(options_.steps - record.step);
  if (options_.max_seconds == 0) return left;
  return std::min(left, options_.max_seconds - since_start_.seconds());
}

Json TrainingReport::to_json(const TrainResult& result, const std::string& folder) const {
  const auto& best = result.best;
  Json json{{"steps", result.last.step},
            {"train_loss", result.last.train_loss},
            {"best_val_loss", best ? Json(best->validation->loss) : Json()},
            {"best_val_accuracy", best ? Json(best->validation->accuracy) : Json()},
            {"best_step", best ? Json(best->step) : Json()},
            {"tokens_per_second", result.tokens_per_second},
            {"seconds", since_start_.seconds()},
            {"skipped_steps", result.last.skipped_steps},
            {"stop_reason", name_of(result.end)},
            {"parameters", model_.parameter_count()},
            {"trainable_parameters", trained_count(model_)},
            {"memory_bytes", memory_bytes_},
            {"processes", options_.step.share().count},
            {"device", model_.device().name()},
            {"dtype", to_string(options_.step.stated_dtype(model_.dtype()))},
            {"out", folder}};
  if (peak_tokens_per_second_ > 0)
    json["share_of_matmul"] = result.tokens_per_second / peak_tokens_per_second_;
  for (const auto& [name, value] : result.last.measures) json[name] = value;
  return json;
}

std::string TrainingReport::summarize(const TrainResult& result, const std::string& folder) const {
  std::string text =
      fmt::format("Reached step {} in {}, at {} tokens/s.\n", result.last.step,
                  format_duration(since_start_.seconds()), format_count(result.tokens_per_second));
  if (result.last.skipped_steps > 0) {
    text += fmt::format("{} steps were skipped, as their gradients were not finite.\n",
                        result.last.skipped_steps);
  }
  if (result.end == TrainEnd::no_improvement) text += "The validation loss stopped improving.\n";
  if (result.best) {
    text +=
        fmt::format("{} holds the best model: {}, at step {}.\n", folder,
                    describe_validation(*result.best, *result.best->validation), result.best->step);
  }
  if (result.end == TrainEnd::interrupted || result.end == TrainEnd::out_of_time) {
    text += "A checkpoint is saved. To continue, repeat the command with --resume.\n";
  }
  return text;
}

}  // namespace ingot::cli
