#include "device/vulkan/pipeline_cache.h"

#include <fmt/ranges.h>

#include <fstream>
#include <random>
#include <sstream>

#include "core/cache_folder.h"

namespace ingot::vulkan {
namespace {

std::filesystem::path cache_path(const VkPhysicalDeviceProperties& device) {
  const std::filesystem::path folder = cache_folder();
  if (folder.empty()) return {};
  return folder / fmt::format("vulkan-{:x}-{:02x}.bin", device.deviceID,
                              fmt::join(device.pipelineCacheUUID, ""));
}

/// The file's first line: its format version and a checksum, as drivers may trust what follows.
std::string heading_for(const std::string& data) {
  return fmt::format("ingot-pipelines 1 {:x}", std::hash<std::string>{}(data));
}

std::string load(const std::filesystem::path& path) {
  std::ifstream file(path, std::ios::binary);
  std::string heading;
  std::getline(file, heading);
  std::ostringstream rest;
  rest << file.rdbuf();
  return heading == heading_for(rest.str()) ? rest.str() : "";
}

}  // namespace

PipelineCache::PipelineCache(const Context& context)
    : context_(context), path_(cache_path(context.properties)) {
  const std::string data = load(path_);
  loaded_bytes_ = data.size();
  cache_ = context.make(context.vk.vkCreatePipelineCache, context.vk.vkDestroyPipelineCache,
                        {.sType = VK_STRUCTURE_TYPE_PIPELINE_CACHE_CREATE_INFO,
                         .initialDataSize = data.size(),
                         .pInitialData = data.data()});
}

PipelineCache::~PipelineCache() {
  if (!path_.empty()) save();
}

void PipelineCache::save() const {
  const auto fetch = [&](size_t* size_bytes, void* data) {
    return context_.vk.vkGetPipelineCacheData(context_.device.get(), handle(), size_bytes, data) ==
           VK_SUCCESS;
  };
  size_t size_bytes = 0;
  if (!fetch(&size_bytes, nullptr) || size_bytes == loaded_bytes_) return;
  std::string data(size_bytes, '\0');
  if (!fetch(&size_bytes, data.data())) return;

  // Renamed into place, so that processes which save at once do not mix their bytes.
  std::error_code ignored;
  std::filesystem::create_directories(path_.parent_path(), ignored);
  const std::string temporary = fmt::format("{}.{:x}", path_.string(), std::random_device{}());
  std::ofstream(temporary, std::ios::binary) << heading_for(data) << '\n' << data;
  std::filesystem::rename(temporary, path_, ignored);
}

}  // namespace ingot::vulkan
