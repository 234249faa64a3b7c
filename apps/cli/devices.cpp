#include <fmt/ranges.h>

#include "command.h"
#include "core/error.h"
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
    if (tile > 0) add_line(fmt::format("{0} cooperative matrices of {1} x {1}", type, tile));
  }
  if (info.cuda_capability > 0) {
    add_line(fmt::format("compute capability {:.1f}", info.cuda_capability / 10.0));
  }
  return text;
}

class Devices final : public Command {
 public:
  Flags flags() override { return {}; }

  int run(const CommonOptions& common) override {
    Json devices = Json::array();
    for (const DeviceStatus& status : Device::list()) {
      common.json ? devices.push_back(to_json(status)) : print_text(describe(status));
    }
    if (common.json) print_json({{"devices", devices}});
    return 0;
  }
};

}  // namespace

std::unique_ptr<Command> devices_command() { return std::make_unique<Devices>(); }

}  // namespace ingot::cli
