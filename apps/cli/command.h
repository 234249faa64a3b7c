#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "flag.h"
#include "ingot/device.h"
#include "ingot/examples.h"
#include "ingot/placement.h"
#include "profile.h"

namespace ingot::cli {

/// What a model has to leave room for.
struct PlannedRun {
  EngineOptions engine = {};
  bool multi_token_head = false;
  size_t spare_bytes = 0;
};

/// What every command accepts.
struct CommonOptions {
  std::vector<std::string> device_names{"auto"};
  size_t memory_bytes = 0;
  DeviceOptions device_options;
  std::optional<DType> dtype;
  bool fp8_products = false;  ///< Of a training step, whose `dtype` is then bf16.
  bool fp8_weights = false;
  std::string adapter_name;
  std::vector<std::pair<std::string, std::string>> named_adapters;  ///< Each name, and its source.
  bool is_tensor_parallel = false;
  std::shared_ptr<ProcessGroup> group;  ///< Of the processes that then divide the model.
  bool json = false;
  bool prints_profile = false;
  std::string trace_path;
  std::shared_ptr<Profile> profile = std::make_shared<Profile>();

  Flags flags();
  /// Refuses what the command of this name cannot do, and joins any other processes.
  void prepare_for(std::string_view command);

  /// Whether this process only takes part in the passes of the first, with `follow`.
  bool follows() const { return group && group->place().rank > 0; }
  void follow() const;

  /// For a command that takes one device, and no cap on its memory.
  const std::string& only_device_name() const;
  Device open_device() const;
  /// Where nothing can move to the CPU, so that --memory is a limit on the device itself.
  CommonOptions for_training() const;
  std::vector<Device> open_devices() const;
  /// Prints and writes what was asked for, once the command is done.
  void report_profile() const;
  DType dtype_for(const Device& device) const {
    return dtype.value_or(device.info().fastest_dtype());
  }
  LoadOptions load_options(const Device& device) const;
  /// The whole model on one device.
  Model load_for_inference(const ModelSource& source) const;
  /// Over the devices and the CPU, as `place_model` decides. Says so, if it takes several.
  Model load_placed(const ModelSource& source, const std::vector<Device>& devices,
                    const PlannedRun& run = {}) const;
  std::optional<ModelSource> adapter() const;
  /// Opens MODEL. If that is an adapter, this gives its base, and options that apply it.
  std::pair<ModelSource, CommonOptions> with_model(const std::string& name) const;
  Tokenizer load_tokenizer(const ModelSource& source) const;

 private:
  void observe(const Device& device) const;
  /// Every process calls this, and loads its share of what the first names.
  Model load_divided(std::string name, const Device& device, LoadOptions options) const;
  Model with_adapter(const Model& model) const;
};

/// One subcommand: its flags fill its members, and `run` acts on them.
class Command {
 public:
  virtual ~Command() = default;

  virtual Flags flags() = 0;
  /// Returns the exit status. Failures are thrown.
  virtual int run(const CommonOptions& common) = 0;
};

std::unique_ptr<Command> devices_command();
std::unique_ptr<Command> models_command();
std::unique_ptr<Command> prepare_command();
std::unique_ptr<Command> train_command();
std::unique_ptr<Command> run_command();
std::unique_ptr<Command> chat_command();
std::unique_ptr<Command> serve_command();
std::unique_ptr<Command> eval_command();
std::unique_ptr<Command> logits_command();
std::unique_ptr<Command> embed_command();
std::unique_ptr<Command> transcribe_command();
std::unique_ptr<Command> tokenize_command();
std::unique_ptr<Command> inspect_command();
std::unique_ptr<Command> convert_command();
std::unique_ptr<Command> bench_train_command();
std::unique_ptr<Command> bench_decode_command();
std::unique_ptr<Command> bench_serve_command();
std::unique_ptr<Command> bench_restart_command();
std::unique_ptr<Command> bench_matmul_command();
std::unique_ptr<Command> bench_rows_command();

/// The positional MODEL.
Flag model_flag(std::string& target);

/// --data, which may be repeated.
Flag data_flag(std::vector<std::filesystem::path>& target, std::string help);

Flag columns_flag(Columns& target);

/// Their downloads show their progress.
HubOptions hub_with_progress();
ModelSource open_source(const std::string& folder_or_name);

}  // namespace ingot::cli
