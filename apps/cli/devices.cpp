#include <fmt/ranges.h>

#include <algorithm>

#include "command.h"
#include "core/error.h"
#include "device_check.h"
#include "ops/attention/cudnn.h"
#include "ops/matmul/cublas.h"
#include "output.h"

namespace ingot::cli {
namespace {

std::vector<std::string> supported_types(const DeviceInfo& info) {
  std::vector<std::string> names;
  for (const DType dtype : {DType::f32, DType::bf16, DType::f16}) {
    if (info.supports(dtype)) names.emplace_back(to_string(dtype));
  }
  return names;
}

Json to_json(const DeviceStatus& status) {
  const DeviceInfo& info = status.info;
  if (!status.unavailable.empty()) {
    return {{"name", info.name}, {"available", false}, {"reason", status.unavailable}};
  }
  return {{"name", info.name},
          {"available", true},
          {"hardware", info.hardware},
          {"software", info.is_software},
          {"memory_bytes", info.memory_bytes},
          {"max_binding_bytes", info.max_binding_bytes},
          {"shared_memory_bytes", info.shared_memory_bytes},
          {"subgroup_size", info.subgroup_size},
          {"compute_units", info.compute_units},
          {"dtypes", supported_types(info)},
          {"fastest_dtype", to_string(info.fastest_dtype())},
          {"f16_matrix_tile", info.f16_matrix_tile},
          {"bf16_matrix_tile", info.bf16_matrix_tile},
          {"cuda_capability", info.cuda_capability}};
}

std::string describe(const DeviceStatus& status) {
  const DeviceInfo& info = status.info;
  if (!status.unavailable.empty()) {
    return fmt::format("{:10}unavailable: {}\n", info.name, status.unavailable);
  }
  std::string text = fmt::format("{:10}{}{}\n", info.name, info.hardware,
                                 info.is_software ? " (software: auto never takes it)" : "");
  const auto add_line = [&](const std::string& line) {
    text += fmt::format("{:10}{}\n", "", line);
  };
  if (info.memory_bytes > 0) {
    add_line(fmt::format("{} of memory, {} {}", format_bytes(info.memory_bytes), info.compute_units,
                         info.is_host ? "threads" : "compute units"));
  }
  add_line(fmt::format("computes in {}; fastest in {}", fmt::join(supported_types(info), ", "),
                       to_string(info.fastest_dtype())));
  if (!info.is_host) {
    const std::string subgroups = info.subgroup_size > 1
                                      ? fmt::format("subgroups of {}", info.subgroup_size)
                                  : info.subgroup_size == 0 ? "subgroups"
                                                            : "no subgroups";
    add_line(fmt::format("{}, {} of shared memory, bindings up to {}", subgroups,
                         format_bytes(info.shared_memory_bytes),
                         format_bytes(info.max_binding_bytes)));
  }
  for (const auto& [type, tile] :
       {std::pair{"bf16", info.bf16_matrix_tile}, {"f16", info.f16_matrix_tile}}) {
    if (tile == 0) continue;
    add_line(fmt::format("{} cooperative matrices of {} x {}", type, tile,
                         std::max(tile, info.matrix_width)));
  }
  if (info.cuda_capability > 0) {
    add_line(fmt::format("compute capability {:.1f}", info.cuda_capability / 10.0));
  }
  return text;
}

/// Adds to both forms of a device's report.
void add_libraries(const Device& device, Json& json, std::string& text) {
  const auto word = [&](const char* key, bool is_found) {
    json[key] = is_found;
    return is_found ? "found" : "missing";
  };
  text += fmt::format("{:10}cuBLASLt is {}, and cuDNN is {}\n", "",
                      word("cublas", has_cublas(device)), word("cudnn", has_cudnn(device)));
}

/// Likewise. Returns whether all of them pass.
bool add_findings(const std::vector<Finding>& findings, Json& json, std::string& text) {
  for (const Finding& it : findings) {
    json["checks"].push_back({{"name", it.name},
                              {"dtype", to_string(it.dtype)},
                              {"error", it.error},
                              {"limit", it.limit},
                              {"failure", it.failure},
                              {"passes", it.passes()}});
    text += fmt::format(
        "{:10}{:7}{:19}{:6}{}\n", "", it.passes() ? "ok" : "WRONG", it.name, to_string(it.dtype),
        it.failure.empty() ? fmt::format("error {:.1e}, limit {:.0e}", it.error, it.limit)
                           : it.failure);
  }
  return std::ranges::all_of(findings, &Finding::passes);
}

class Devices final : public Command {
 public:
  Flags flags() override {
    return {switch_flag("--check", checks_,
                        "Also test each GPU's kernels against the CPU, or those of --device")};
  }

  int run(const CommonOptions& common) override {
    const bool is_named = checks_ && common.only_device_name() != "auto";
    Json devices = Json::array();
    bool passes = true;
    for (const DeviceStatus& status :
         is_named ? std::vector<DeviceStatus>{{common.open_device().info()}} : Device::list()) {
      const DeviceInfo& info = status.info;
      Json& json = devices.emplace_back(to_json(status));
      std::string text = describe(status);
      const auto open = [&] { return Device::open(info.name, common.device_options); };
      if (info.cuda_capability > 0) add_libraries(open(), json, text);
      if (is_named || (checks_ && status.unavailable.empty() && !info.is_host && !info.is_software))
        passes &= add_findings(check_device(open()), json, text);
      if (!common.json) print_text(text);
    }
    if (common.json) print_json({{"devices", devices}});
    return passes ? 0 : 1;
  }

 private:
  bool checks_ = false;
};

}  // namespace

std::unique_ptr<Command> devices_command() { return std::make_unique<Devices>(); }

}  // namespace ingot::cli
