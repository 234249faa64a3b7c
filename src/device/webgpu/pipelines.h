#pragma once

#include <map>
#include <span>

#include "core/backend.h"
#include "device/webgpu/context.h"

namespace ingot::webgpu {

struct WebGpuBuffer final : Buffer {
  Owned<WGPUBuffer> handle;
  size_t size_bytes = 0;
};

/// The room for one launch's uniform block, which is also how such blocks must be aligned.
constexpr size_t uniform_bytes = 256;

/// A launch that is ready to be encoded, any number of times.
struct Dispatch {
  WGPUComputePipeline pipeline;
  Owned<WGPUBindGroup> bindings;
  Grid grid;
};

/// Turns launches into dispatches, creating each kernel's pipeline on first use.
class Pipelines {
 public:
  explicit Pipelines(const Context& context);

  /// The dispatch reads its uniforms from block `slot` of `uniforms`.
  Dispatch prepare(const Launch& launch, WGPUBuffer uniforms, size_t slot);

 private:
  struct Pipeline {
    Owned<WGPUBindGroupLayout> layout;
    Owned<WGPUComputePipeline> handle;
  };

  /// The binding of each input that is also an output, and that output's.
  using Aliases = std::map<size_t, size_t>;

  Pipeline create(const Launch& launch, const Aliases& aliases) const;
  WGPUBindGroupEntry describe(const Argument& argument, uint32_t index) const;

  const Context& context_;
  // Bound where a buffer is absent. One buffer may not be bound for both reading and writing.
  Owned<WGPUBuffer> absent_input_;
  Owned<WGPUBuffer> absent_output_;
  std::map<std::pair<const Kernel*, Aliases>, Pipeline> pipelines_;
};

}  // namespace ingot::webgpu
