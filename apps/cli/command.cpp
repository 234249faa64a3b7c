#include "command.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "core/error.h"
#include "formats/file.h"
#include "ingot/adapter.h"
#include "output.h"
#include "progress.h"

namespace ingot::cli {
namespace {

Flag device_flag(std::string& target) {
  constexpr const char* form = "auto|cpu|cuda|vulkan|webgpu[:N]";
  return {"--device", form, "Where to compute; auto takes the fastest real GPU, else the CPU",
          [&target](const std::string& value) {
            constexpr std::array kinds{"auto", "cpu", "cuda", "vulkan", "webgpu"};
            const size_t colon = value.find(':');
            if (std::ranges::count(kinds, value.substr(0, colon)) == 0) {
              reject_value("--device", form, value);
            }
            if (colon != std::string::npos) parse_count("--device's N", value.substr(colon + 1), 0);
            target = value;
          }};
}

}  // namespace

Flags CommonOptions::flags() {
  return {
      device_flag(device_name),
      choice_flag<DType>("--dtype", dtype,
                         {{"f32", DType::f32}, {"bf16", DType::bf16}, {"f16", DType::f16}},
                         "Type to compute in (default: the device's fastest)"),
      choice_flag<bool>("--quantize", fp8_weights, {{"fp8", true}},
                        "Narrow the layers' matrices as they are loaded, where the GPU has fp8"),
      only_once(
          text_flag("--adapter", "DIR", adapter_name, "Apply a LoRA adapter in PEFT's format")),
      count_flag("--threads", device_options.threads, 0, "CPU threads (default: one per core)"),
      switch_flag("--portable", device_options.portable_only,
                  "Use no vendor library and no matrix units"),
      switch_flag("--deterministic", device_options.deterministic,
                  "Give the same bits in every run, and a reply in any batch"),
      switch_flag("--default-limits", device_options.default_limits,
                  "Hold a GPU to WebGPU's default limits, with no optional feature"),
      switch_flag("--profile", prints_profile,
                  "Time each kernel, which is slower, and print the totals"),
      {"--trace", "FILE", "Time each kernel, and write a Chrome trace",
       [this](const std::string& path) {
         require_replaceable(path, R"({"traceEvents")", "a trace");
         trace_path = path;
       }},
      switch_flag("--json", json, "Print the result as JSON"),
  };
}

Device CommonOptions::open_device() const {
  Device device = Device::open(device_name, device_options);
  if (prints_profile || !trace_path.empty()) {
    device.observe(std::bind_front(&Profile::add, profile));
  }
  return device;
}

void CommonOptions::report_profile() const {
  if (prints_profile) print_note(profile->table());
  if (!trace_path.empty()) write_file(trace_path, profile->trace());
}

Model CommonOptions::load_for_inference(const ModelSource& source, bool multi_token_head) const {
  const Device device = open_device();
  const Model model = load_model(source, device,
                                 {.dtype = dtype_for(device),
                                  .trainable = false,
                                  .fp8_weights = fp8_weights,
                                  .multi_token_head = multi_token_head});
  return adapter_name.empty() ? model : load_adapter(model, open_source(adapter_name));
}

std::optional<ModelSource> CommonOptions::adapter() const {
  return adapter_name.empty() ? std::nullopt : std::optional(open_source(adapter_name));
}

Flag model_flag(std::string& target) {
  return required(
      text_flag("MODEL", "MODEL", target, "A Hugging Face folder, a GGUF or a hub name"));
}

Flag data_flag(std::vector<Path>& target, std::string help) {
  return repeatable(required({"--data", "PATH", std::move(help),
                              [&target](const std::string& path) { target.emplace_back(path); }}));
}

HubOptions hub_with_progress() {
  HubOptions options = HubOptions::from_environment();
  options.on_progress = [line = std::make_shared<ProgressLine>()](const DownloadProgress& now) {
    const bool sized = now.total_bytes > 0;
    line->show(
        sized ? static_cast<double>(now.done_bytes) / static_cast<double>(now.total_bytes) : 0,
        fmt::format("downloading {}: {}{}", now.file, format_bytes(now.done_bytes),
                    sized ? " of " + format_bytes(now.total_bytes) : ""));
    if (now.done_bytes == now.total_bytes) {
      line->print(fmt::format("downloaded {} ({})", now.file, format_bytes(now.total_bytes)));
    }
  };
  return options;
}

ModelSource open_source(const std::string& folder_or_name) {
  return {folder_or_name, hub_with_progress()};
}

}  // namespace ingot::cli
