// Makes shaders, pipelines and what they bind.

#include "webgpu/objects.h"

using namespace ingot::web;
using ingot::webgpu::to_text;

namespace {

const char* type_name(WGPUBufferBindingType type) {
  if (type == WGPUBufferBindingType_Uniform) return "uniform";
  return type == WGPUBufferBindingType_Storage ? "storage" : "read-only-storage";
}

}  // namespace

WGPUShaderModule wgpuDeviceCreateShaderModule(WGPUDevice device,
                                              const WGPUShaderModuleDescriptor* descriptor) {
  const auto* source = reinterpret_cast<const WGPUShaderSourceWGSL*>(descriptor->nextInChain);
  const Value options =
      object({{"label", to_text(descriptor->label)}, {"code", to_text(source->code)}});
  return new WGPUShaderModuleImpl{{device->js.call<Value>("createShaderModule", options)}};
}

WGPUBindGroupLayout wgpuDeviceCreateBindGroupLayout(
    WGPUDevice device, const WGPUBindGroupLayoutDescriptor* descriptor) {
  const auto describe = [](const WGPUBindGroupLayoutEntry& entry) {
    return object({{"binding", entry.binding},
                   {"visibility", entry.visibility},
                   {"buffer", object({{"type", type_name(entry.buffer.type)}})}});
  };
  const std::span entries(descriptor->entries, descriptor->entryCount);
  const Value options = object({{"entries", array(entries, describe)}});
  return new WGPUBindGroupLayoutImpl{{device->js.call<Value>("createBindGroupLayout", options)}};
}

WGPUPipelineLayout wgpuDeviceCreatePipelineLayout(WGPUDevice device,
                                                  const WGPUPipelineLayoutDescriptor* descriptor) {
  const std::span layouts(descriptor->bindGroupLayouts, descriptor->bindGroupLayoutCount);
  const Value options =
      object({{"bindGroupLayouts", array(layouts, [](auto* layout) { return layout->js; })}});
  return new WGPUPipelineLayoutImpl{{device->js.call<Value>("createPipelineLayout", options)}};
}

WGPUComputePipeline wgpuDeviceCreateComputePipeline(
    WGPUDevice device, const WGPUComputePipelineDescriptor* descriptor) {
  const Value stage = object({{"module", descriptor->compute.module->js},
                              {"entryPoint", to_text(descriptor->compute.entryPoint)}});
  const Value options = object({{"label", to_text(descriptor->label)},
                                {"layout", descriptor->layout->js},
                                {"compute", stage}});
  return new WGPUComputePipelineImpl{{device->js.call<Value>("createComputePipeline", options)}};
}

WGPUBindGroup wgpuDeviceCreateBindGroup(WGPUDevice device,
                                        const WGPUBindGroupDescriptor* descriptor) {
  const auto describe = [](const WGPUBindGroupEntry& entry) {
    const Value range =
        object({{"buffer", entry.buffer->js}, {"offset", entry.offset}, {"size", entry.size}});
    return object({{"binding", entry.binding}, {"resource", range}});
  };
  const std::span entries(descriptor->entries, descriptor->entryCount);
  const Value options =
      object({{"layout", descriptor->layout->js}, {"entries", array(entries, describe)}});
  return new WGPUBindGroupImpl{{device->js.call<Value>("createBindGroup", options)}};
}

void wgpuShaderModuleRelease(WGPUShaderModule shader) { delete shader; }
void wgpuBindGroupLayoutRelease(WGPUBindGroupLayout layout) { delete layout; }
void wgpuPipelineLayoutRelease(WGPUPipelineLayout layout) { delete layout; }
void wgpuComputePipelineRelease(WGPUComputePipeline pipeline) { delete pipeline; }
void wgpuBindGroupRelease(WGPUBindGroup group) { delete group; }
