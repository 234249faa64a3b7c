#pragma once

#include <memory>
#include <optional>
#include <string>

#include "flag.h"
#include "ingot/device.h"
#include "ingot/model.h"
#include "profile.h"

namespace ingot::cli {

/// What every command accepts.
struct CommonOptions {
  std::string device_name = "auto";
  DeviceOptions device_options;
  std::optional<DType> dtype;
  bool fp8_weights = false;
  std::string adapter_name;
  bool json = false;
  bool prints_profile = false;
  std::string trace_path;
  std::shared_ptr<Profile> profile = std::make_shared<Profile>();

  Flags flags();

  Device open_device() const;
  /// Prints and writes what was asked for, once the command is done.
  void report_profile() const;
  DType dtype_for(const Device& device) const {
    return dtype.value_or(device.info().fastest_dtype());
  }
  Model load_for_inference(const ModelSource& source, bool multi_token_head = false) const;
  std::optional<ModelSource> adapter() const;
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
std::unique_ptr<Command> tokenize_command();
std::unique_ptr<Command> inspect_command();
std::unique_ptr<Command> convert_command();
std::unique_ptr<Command> bench_train_command();
std::unique_ptr<Command> bench_decode_command();
std::unique_ptr<Command> bench_serve_command();
std::unique_ptr<Command> bench_matmul_command();
std::unique_ptr<Command> bench_rows_command();

/// The positional MODEL.
Flag model_flag(std::string& target);

/// --data, which may be repeated.
Flag data_flag(std::vector<std::filesystem::path>& target, std::string help);

/// Their downloads show their progress.
HubOptions hub_with_progress();
ModelSource open_source(const std::string& folder_or_name);

}  // namespace ingot::cli
