#include "device/webgpu/pipelines.h"

#include <fmt/format.h>

#include <algorithm>

#include "core/error.h"
#include "device/uniforms.h"

namespace ingot::webgpu {
namespace {

// The kernel compiler holds every kernel to this.
constexpr size_t max_buffers = 8;

// Kernels reach subgroups through these names, so that one text serves with and without them.
constexpr std::string_view with_subgroups = R"(
fn has_subgroups() -> bool { return true; }
fn subgroup_size() -> u32 { return subgroupAdd(1u); }
fn swap_lanes(value: f32, mask: u32) -> f32 { return subgroupShuffleXor(value, mask); }
)";
constexpr std::string_view without_subgroups = R"(
fn has_subgroups() -> bool { return false; }
fn subgroup_size() -> u32 { return 1u; }
fn swap_lanes(value: f32, mask: u32) -> f32 { return value; }
)";

#ifdef __EMSCRIPTEN__
constexpr std::string_view subgroup_directives =
    "enable subgroups;\ndiagnostic(off, subgroup_uniformity);\n";
#else
constexpr std::string_view subgroup_directives;  // wgpu-native rejects them.
#endif

std::string source_of(const Kernel& kernel, bool has_subgroups) {
  if (!has_subgroups) return std::string(kernel.wgsl).append(without_subgroups);
  return std::string(subgroup_directives).append(kernel.wgsl).append(with_subgroups);
}

/// Where the name of the variable at `binding` starts, and the name.
std::pair<size_t, std::string> variable_at(const std::string& text, size_t binding) {
  const size_t start = text.find("> ", text.find(fmt::format("@binding({})", binding))) + 2;
  return {start, text.substr(start, text.find(' ', start) - start)};
}

/// WebGPU will not bind one buffer for reading and for writing. So that a kernel can work in place,
/// it reads that input through the output's variable.
void redirect(std::string& text, size_t input, size_t output) {
  const auto [declared, from] = variable_at(text, input);
  const std::string to = variable_at(text, output).second;
  for (size_t at = declared + 1; (at = text.find(from, at)) != std::string::npos; at += to.size()) {
    text.replace(at, from.size(), to);
  }
}

}  // namespace

Pipelines::Pipelines(const Context& context)
    : context_(context),
      absent_input_(context.make_buffer(max_buffers * binding_alignment, WGPUBufferUsage_Storage)),
      absent_output_(
          context.make_buffer(max_buffers * binding_alignment, WGPUBufferUsage_Storage)) {}

Dispatch Pipelines::prepare(const Launch& launch, WGPUBuffer uniforms, size_t slot) {
  std::vector<Argument> buffers;
  std::ranges::copy_if(launch.arguments, std::back_inserter(buffers),
                       [](const Argument& it) { return it.kind != Argument::Kind::value; });
  std::vector<WGPUBindGroupEntry> entries{
      {.binding = 0, .buffer = uniforms, .offset = slot * uniform_bytes, .size = uniform_bytes}};
  Aliases aliases;
  for (Argument& buffer : buffers) {
    const auto output = std::ranges::find_if(buffers, [&](const Argument& it) {
      return it.kind == Argument::Kind::output && it.binding.block == buffer.binding.block &&
             aligned_start(it.binding) == aligned_start(buffer.binding);
    });
    if (buffer.kind == Argument::Kind::input && buffer.binding.present() &&
        output != buffers.end()) {
      aliases[entries.size()] = output - buffers.begin() + 1;
      buffer.binding = {};
    }
    entries.push_back(describe(buffer, entries.size()));
  }

  const std::pair key{launch.kernel, aliases};
  auto found = pipelines_.find(key);
  if (found == pipelines_.end()) found = pipelines_.emplace(key, create(launch, aliases)).first;
  const Pipeline& pipeline = found->second;
  const WGPUBindGroupDescriptor descriptor{
      .layout = pipeline.layout.get(), .entryCount = entries.size(), .entries = entries.data()};
  const Api& gpu = context_.gpu;
  Dispatch dispatch{
      pipeline.handle.get(),
      {gpu.wgpuDeviceCreateBindGroup(context_.device.get(), &descriptor), gpu.wgpuBindGroupRelease},
      fold_grid(launch.group_count)};
  context_.check();
  return dispatch;
}

// The range runs to the buffer's end where it may, so that a stray write reaches the guard bytes
// instead of being clamped.
WGPUBindGroupEntry Pipelines::describe(const Argument& argument, uint32_t index) const {
  if (!argument.binding.present()) {
    const auto& absent = argument.kind == Argument::Kind::input ? absent_input_ : absent_output_;
    return {nullptr, index, absent.get(), (index - 1) * binding_alignment, binding_alignment};
  }
  const auto& buffer = static_cast<WebGpuBuffer&>(argument.binding.buffer());
  const size_t start = aligned_start(argument.binding);
  const size_t size_bytes = std::min(buffer.size_bytes - start, context_.info.max_binding_bytes);
  return {nullptr, index, buffer.handle.get(), start, size_bytes / 4 * 4};
}

Pipelines::Pipeline Pipelines::create(const Launch& launch, const Aliases& aliases) const {
  const Kernel& kernel = *launch.kernel;
  if (kernel.wgsl.empty()) fail("{} has no WebGPU version", kernel.entry_point);
  const Api& gpu = context_.gpu;
  WGPUDevice device = context_.device.get();

  // Explicit, because a layout derived from the shader would lack the buffers that it never reads.
  std::vector<WGPUBindGroupLayoutEntry> entries;
  const auto add_entry = [&](WGPUBufferBindingType type) {
    entries.push_back({.binding = static_cast<uint32_t>(entries.size()),
                       .visibility = WGPUShaderStage_Compute,
                       .buffer = {.type = type}});
  };
  add_entry(WGPUBufferBindingType_Uniform);
  for (const Argument& argument : launch.arguments) {
    if (argument.kind == Argument::Kind::input) add_entry(WGPUBufferBindingType_ReadOnlyStorage);
    if (argument.kind == Argument::Kind::output) add_entry(WGPUBufferBindingType_Storage);
  }
  const WGPUBindGroupLayoutDescriptor group{.entryCount = entries.size(),
                                            .entries = entries.data()};
  Pipeline pipeline{
      {gpu.wgpuDeviceCreateBindGroupLayout(device, &group), gpu.wgpuBindGroupLayoutRelease}};
  WGPUBindGroupLayout group_layout = pipeline.layout.get();
  const WGPUPipelineLayoutDescriptor groups{.bindGroupLayoutCount = 1,
                                            .bindGroupLayouts = &group_layout};
  const Owned<WGPUPipelineLayout> layout{gpu.wgpuDeviceCreatePipelineLayout(device, &groups),
                                         gpu.wgpuPipelineLayoutRelease};

  std::string text = source_of(kernel, context_.info.subgroup_size != 1);
  for (const auto& [input, output] : aliases) redirect(text, input, output);
  const WGPUShaderSourceWGSL source{{.sType = WGPUSType_ShaderSourceWGSL}, to_view(text)};
  const WGPUShaderModuleDescriptor shader{&source.chain, to_view(kernel.entry_point)};
  const Owned<WGPUShaderModule> module{gpu.wgpuDeviceCreateShaderModule(device, &shader),
                                       gpu.wgpuShaderModuleRelease};
  const WGPUComputePipelineDescriptor descriptor{
      .label = to_view(kernel.entry_point),
      .layout = layout.get(),
      .compute = {.module = module.get(), .entryPoint = to_view(kernel.entry_point)}};
  pipeline.handle = {gpu.wgpuDeviceCreateComputePipeline(device, &descriptor),
                     gpu.wgpuComputePipelineRelease};
  context_.check();
  return pipeline;
}

}  // namespace ingot::webgpu
