#include "command.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "core/error.h"
#include "formats/file.h"
#include "generate/engine_sizes.h"
#include "ingot/adapter.h"
#include "model/decoder.h"
#include "ops/collective/broadcast.h"
#include "output.h"
#include "progress.h"

namespace ingot::cli {
namespace {

constexpr const char* device_form = "auto|cpu|cuda|vulkan|webgpu[:N]";

void check_device_name(const std::string& name) {
  constexpr std::array kinds{"auto", "cpu", "cuda", "vulkan", "webgpu"};
  const size_t colon = name.find(':');
  if (std::ranges::count(kinds, name.substr(0, colon)) == 0)
    reject_value("--device", device_form, name);
  if (colon != std::string::npos) parse_count("--device's N", name.substr(colon + 1), 0);
}

Flag device_flag(std::vector<std::string>& target) {
  return {"--device", device_form,
          "Where to compute; auto takes the fastest real GPU, else the CPU. Several, with commas, "
          "share a model's layers",
          [&target](const std::string& value) {
            target = split_at_commas(value);
            std::ranges::for_each(target, check_device_name);
          }};
}

Flag memory_flag(size_t& target) {
  return {"--memory", "GIB",
          "The most that a model and its cache may take on each GPU; the CPU takes the rest",
          [&target](const std::string& value) {
            target = static_cast<size_t>(parse_number("--memory", value, 0.001, 1e6) * 0x1p30);
          }};
}

Flag adapter_flag(CommonOptions& target) {
  return repeatable({"--adapter", "[NAME=]DIR",
                     "Apply a LoRA adapter: PEFT's folder or a GGUF. With names, serve takes many, "
                     "and a request's model chooses",
                     [&target](const std::string& value) {
                       // A folder may well be called "lr=0.1".
                       const size_t sign = value.find('=');
                       if (sign != std::string::npos && !is_folder(value) && !is_file(value)) {
                         if (sign == 0 || sign + 1 == value.size())
                           reject_value("--adapter", "DIR or NAME=DIR", value);
                         target.named_adapters.emplace_back(value.substr(0, sign),
                                                            value.substr(sign + 1));
                       } else if (target.adapter_name.empty() || target.adapter_name == value) {
                         target.adapter_name = value;
                       } else {
                         throw UsageError("--adapter may be given only once without a name");
                       }
                     }});
}

}  // namespace

Flags CommonOptions::flags() {
  return {
      device_flag(device_names),
      memory_flag(memory_bytes),
      choice_flag<DType>(
          "--dtype", dtype,
          {{"f32", DType::f32}, {"bf16", DType::bf16}, {"f16", DType::f16}, {"fp8", DType::fp8}},
          "Type to compute in (default: the device's fastest); fp8 only trains"),
      choice_flag<bool>("--quantize", fp8_weights, {{"fp8", true}},
                        "Narrow the layers' matrices as they are loaded, where the GPU has fp8"),
      adapter_flag(*this),
      switch_flag("--tensor-parallel", is_tensor_parallel,
                  "Under mpirun, divide each layer among the processes"),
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

void CommonOptions::prepare_for(std::string_view command) {
  if (!named_adapters.empty() && command != "serve") {
    const auto& [name, source] = named_adapters.front();
    throw UsageError(fmt::format(
        "there is no folder {}={}, and only serve chooses among adapters by name", name, source));
  }
  if (dtype == DType::fp8) {
    if (command != "train")
      throw UsageError("--dtype fp8 is for training. To run a model, use --quantize fp8.");
    dtype = DType::bf16;
    fp8_products = true;
  }
  if (!is_tensor_parallel) return;
  constexpr std::array running{"run", "chat", "serve", "eval", "logits", "embed", "decode"};
  if (std::ranges::count(running, command) == 0)
    throw UsageError(fmt::format("{} takes no --tensor-parallel", command));
  if (device_names.size() > 1 || memory_bytes > 0) {
    throw UsageError(
        "--tensor-parallel gives each process one device, so it takes neither "
        "--memory nor a list in --device");
  }
  group = ProcessGroup::join();
  if (!group) throw UsageError("--tensor-parallel needs several processes: mpirun -n 2 ingot ...");
}

void CommonOptions::follow() const {
  const Device device = open_devices().front();
  ingot::follow(load_divided({}, device, load_options(device)));
}

Model CommonOptions::load_divided(std::string name, const Device& device,
                                  LoadOptions options) const {
  Packet order(broadcast_text(
      *group,
      Packet().put(name, options.dtype, options.fp8_weights, options.multi_token_head).bytes()));
  order.take(name, options.dtype, options.fp8_weights, options.multi_token_head);
  const Model model =
      load_model(open_source(name), Placement{.device = device, .group = group}, options);
  const Peers& peers = *model.decoder().peers();
  print_note(fmt::format("process {} of {}: {} has {} of weights, and sums through {}\n",
                         peers.rank(), peers.count(), device.name(),
                         format_bytes(weight_bytes_on(device, model)),
                         peers.uses_nccl() ? "NCCL" : "MPI"));
  return with_adapter(model);
}

const std::string& CommonOptions::only_device_name() const {
  if (device_names.size() > 1 || memory_bytes > 0) {
    throw UsageError(
        fmt::format("this command needs the whole model on one device, so it takes no {}",
                    memory_bytes > 0 ? "--memory" : "list in --device"));
  }
  return device_names.front();
}

CommonOptions CommonOptions::for_training() const {
  CommonOptions own = *this;
  own.device_options.memory_bytes = std::exchange(own.memory_bytes, 0);
  return own;
}

void CommonOptions::observe(const Device& device) const {
  if (prints_profile || !trace_path.empty())
    device.observe(std::bind_front(&Profile::add, profile));
}

Device CommonOptions::open_device() const {
  if (group)
    throw UsageError("this needs the whole model in one process, so it takes no --tensor-parallel");
  Device device = Device::open(only_device_name(), device_options);
  observe(device);
  return device;
}

std::vector<Device> CommonOptions::open_devices() const {
  std::vector<Device> devices;
  for (const std::string& name : device_names) {
    observe(devices.emplace_back(group ? group->open_device(name, device_options)
                                       : Device::open(name, device_options)));
  }
  return devices;
}

void CommonOptions::report_profile() const {
  if (prints_profile) print_note(profile->table());
  if (!trace_path.empty()) write_file(trace_path, profile->trace());
}

LoadOptions CommonOptions::load_options(const Device& device) const {
  return {.dtype = dtype_for(device), .trainable = false, .fp8_weights = fp8_weights};
}

Model CommonOptions::with_adapter(const Model& model) const {
  std::vector<NamedAdapter> choices;
  choices.reserve(named_adapters.size());
  for (const auto& [name, source] : named_adapters) choices.push_back({name, open_source(source)});
  return load_adapters(
      adapter_name.empty() ? model : load_adapter(model, open_source(adapter_name)), choices);
}

Model CommonOptions::load_for_inference(const ModelSource& source) const {
  const Device device = open_device();
  return with_adapter(load_model(source, device, load_options(device)));
}

Model CommonOptions::load_placed(const ModelSource& source, const std::vector<Device>& devices,
                                 const PlannedRun& run) const {
  const Device& first = devices.front();
  LoadOptions options = load_options(first);
  options.multi_token_head = run.multi_token_head;
  if (group) return load_divided(source.name(), first, options);
  if (devices.size() == 1 && first.info().is_host && memory_bytes == 0)
    return with_adapter(load_model(source, first, options));

  EngineOptions engine = run.engine;
  engine.memory_bytes = memory_bytes;
  const Placement placement = place_model(source, devices, options, engine, run.spare_bytes);
  if (placement.is_spread() || devices.size() > 1) print_note(to_string(placement));
  for (const DeviceUse& use : placement.uses) observe(use.device);
  return with_adapter(load_model(source, placement, options));
}

std::optional<ModelSource> CommonOptions::adapter() const {
  return adapter_name.empty() ? std::nullopt : std::optional(open_source(adapter_name));
}

std::pair<ModelSource, CommonOptions> CommonOptions::with_model(const std::string& name) const {
  const ModelSource source = open_source(name);
  const std::optional<std::string> base = base_of_adapter(source);
  if (!base) return {source, *this};
  if (!adapter_name.empty() || group)
    throw UsageError(
        fmt::format("{0} is an adapter. Here, give its base: {1} --adapter {0}", name, *base));
  print_note(fmt::format("{} is an adapter of {}\n", name, *base));
  CommonOptions options = *this;
  options.adapter_name = name;
  return {open_source(*base), options};
}

Tokenizer CommonOptions::load_tokenizer(const ModelSource& source) const {
  return ingot::load_tokenizer(source, adapter());
}

Flag model_flag(std::string& target) {
  return required(
      text_flag("MODEL", "MODEL", target, "A Hugging Face folder, a GGUF or a hub name"));
}

Flag data_flag(std::vector<Path>& target, std::string help) {
  return repeatable(required({"--data", "PATH", std::move(help),
                              [&target](const std::string& path) { target.emplace_back(path); }}));
}

Flag columns_flag(Columns& target) {
  return repeatable({"--columns", "FIELD=NAME,...",
                     "What the records call their fields, such as prompt=query,completion=reply",
                     [&target](const std::string& value) {
                       for (const std::string& item : split_at_commas(value)) {
                         const size_t sign = item.find('=');
                         if (sign == 0 || sign == std::string::npos)
                           reject_value("--columns", "FIELD=NAME,...", value);
                         target[item.substr(0, sign)] = item.substr(sign + 1);
                       }
                     }});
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
