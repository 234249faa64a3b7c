#pragma once

#include <filesystem>

#include "device/vulkan/context.h"

namespace ingot::vulkan {

/// The driver's compiled pipelines, kept between runs under $XDG_CACHE_HOME/ingot or
/// ~/.cache/ingot. A file that is damaged or cannot be written costs only time.
class PipelineCache {
 public:
  explicit PipelineCache(const Context& context);
  ~PipelineCache();

  VkPipelineCache handle() const { return cache_.get(); }

 private:
  void save() const;

  const Context& context_;
  std::filesystem::path path_;
  size_t loaded_bytes_ = 0;
  Owned<VkPipelineCache> cache_;
};

}  // namespace ingot::vulkan
