#include "model/convert.h"

#include <fmt/format.h>

#include "command.h"
#include "conversion.h"
#include "core/error.h"
#include "ingot/adapter.h"
#include "ingot/open_data.h"
#include "ingot/tokenizer.h"
#include "output.h"
#include "progress.h"

namespace ingot::cli {
namespace {

class Convert final : public Command {
 public:
  Flags flags() override {
    return {
        model_flag(model_name_),
        required(text_flag("OUT", "OUT", destination_,
                           "A file that ends in .gguf, or else a Hugging Face folder")),
        type_flag(options_.type, "How to store the weights (default: as they are)"),
        text_flag("--calibrate", "TEXT", calibration_path_,
                  "Quantize most finely the weights that matter most as MODEL reads this file"),
        switch_flag("--no-merge", keeps_apart_, "Write --adapter alone, as a GGUF for llama.cpp"),
        switch_flag("--random", is_random_,
                    "Draw random weights for MODEL's config, which may be a JSON file"),
        seed_flag(seed_, "Of the random weights"),
        switch_flag("--overwrite", options_.overwrite,
                    "Allow OUT to be MODEL itself, a training run, or another program's files")};
  }

  int run(const CommonOptions& common) override {
    if (common.fp8_weights)
      throw UsageError("--quantize is for running a model; a file takes --type");
    if (common.dtype && calibration_path_.empty())
      warn("--dtype does not change what convert writes; --type does");
    const ModelSource source = is_random_ ? open_config(model_name_) : open_source(model_name_);
    if (!is_random_) {
      if (const auto base = base_of_adapter(source))
        return write_adapter(common, source, open_source(*base));
    }
    if (keeps_apart_) {
      const std::optional<ModelSource> adapter = common.adapter();
      if (!adapter) throw UsageError("--no-merge needs --adapter");
      return write_adapter(common, *adapter, source);
    }
    const Conversion result = convert(common, source);
    for (const std::string& warning : result.warnings) warn("{}", warning);

    int64_t parameter_count = 0;
    size_t size_bytes = 0;
    for (const TensorOutline& parameter : result.parameters) {
      parameter_count += element_count(parameter.shape);
      size_bytes += size_of(parameter.dtype, element_count(parameter.shape));
    }
    if (common.json) {
      print_json(
          {{"path", destination_}, {"parameters", parameter_count}, {"weight_bytes", size_bytes}});
    } else {
      print_text(
          fmt::format("wrote {}: {} parameters in {}, {:.2f} bits each\n", destination_,
                      format_count(static_cast<double>(parameter_count)), format_bytes(size_bytes),
                      8 * static_cast<double>(size_bytes) / static_cast<double>(parameter_count)));
    }
    return 0;
  }

 private:
  int write_adapter(const CommonOptions& common, const ModelSource& adapter,
                    const ModelSource& base) const {
    if (!calibration_path_.empty()) throw UsageError("an adapter takes no --calibrate");
    convert_adapter(adapter, base, destination_, options_.type ? options_.type->dtype : DType::f32);
    common.json
        ? print_json({{"path", destination_}})
        : print_text(fmt::format("wrote {}: an adapter for {}\n", destination_, base.name()));
    return 0;
  }

  Conversion convert(const CommonOptions& common, const ModelSource& source) const {
    ProgressLine progress;
    ConvertOptions options = options_;
    options.threads = common.device_options.threads;
    options.on_progress = [&](const std::string& name, double share) {
      progress.show(share, name);
    };
    if (is_random_) options.random_seed = seed_;
    options.adapter = common.adapter();
    if (is_random_ && options.adapter)
      throw UsageError("--random and --adapter exclude each other");
    if (!calibration_path_.empty() &&
        (is_random_ || !options.type || !is_quantized(options.type->dtype))) {
      throw UsageError("--calibrate needs a quantized --type, and weights that are not --random");
    }
    if (!calibration_path_.empty())
      options.calibrate = [&] { return calibrate(common, source, progress); };
    return convert_model(source, destination_, options);
  }

  Importance calibrate(const CommonOptions& common, const ModelSource& source,
                       ProgressLine& progress) const {
    const Tokenizer tokenizer = Tokenizer::load(source);
    const std::vector<int32_t> ids =
        calibration_ids(tokenizer, read_text(calibration_path_), calibration_path_);
    return measure_importance(common.load_for_inference(source), ids, tokenizer.encode(""),
                              [&](double share) { progress.show(share, "calibrating"); });
  }

  std::string model_name_;
  std::string destination_;
  std::string calibration_path_;
  ConvertOptions options_;
  bool keeps_apart_ = false;
  bool is_random_ = false;
  uint64_t seed_ = 0;
};

}  // namespace

std::unique_ptr<Command> convert_command() { return std::make_unique<Convert>(); }

}  // namespace ingot::cli
