// Finds devices by name.

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <mutex>

#include "core/error.h"
#include "core/runtime.h"
#include "core/shared_library.h"
#include "core/terminal.h"
#include "device/backends.h"

namespace ingot {
namespace {

struct Kind {
  std::string_view name;
  int (*count)();
  std::unique_ptr<Backend> (*open)(int index, const DeviceOptions& options);
};

#ifdef __EMSCRIPTEN__
constexpr std::array kinds{Kind{"webgpu", count_webgpu_devices, open_webgpu}};
#else
// Fastest first. Within a kind, too, the first device is the most promising.
constexpr std::array kinds{
    Kind{"cuda", count_cuda_devices, open_cuda},
    Kind{"vulkan", count_vulkan_devices, open_vulkan},
    Kind{"webgpu", count_webgpu_devices, open_webgpu},
    Kind{"cpu", count_cpu_devices, open_cpu},
};
#endif

// Drivers crash when two threads start or stop them at once, whatever their standards promise.
std::mutex driver_mutex;

int count_devices(const Kind& kind) {
  const std::scoped_lock lock(driver_mutex);
  return kind.count();
}

std::shared_ptr<Backend> open_backend(const Kind& kind, int index, const DeviceOptions& options) {
  std::unique_lock lock(driver_mutex);
  std::unique_ptr<Backend> backend = kind.open(index, options);
  lock.unlock();
  return {backend.release(), [](Backend* owned) {
            const std::scoped_lock closing(driver_mutex);
            delete owned;
          }};
}

Device open_device(const Kind& kind, int index, const DeviceOptions& options) {
  return Device(std::make_shared<Runtime>(open_backend(kind, index, options), options));
}

int parse_index(std::string_view name, size_t colon) {
  if (colon == std::string_view::npos) return 0;
  int index = 0;
  const char* end = name.data() + name.size();
  const auto parsed = std::from_chars(name.data() + colon + 1, end, index);
  if (parsed.ec != std::errc{} || parsed.ptr != end || index < 0) {
    fail("device '{}' needs a number after its colon", name);
  }
  return index;
}

}  // namespace

Device Device::open(std::string_view name, const DeviceOptions& options) {
  if (name == "auto") return best(options);
  const size_t colon = name.find(':');
  const auto kind = std::ranges::find(kinds, name.substr(0, colon), &Kind::name);
  if (kind == kinds.end()) fail("unknown device '{}'. `ingot devices` lists the devices.", name);
  const int index = parse_index(name, colon);
  try {
    if (const int count = count_devices(*kind); index >= count) fail("this machine has {}", count);
    return open_device(*kind, index, options);
  } catch (const Error& error) {
    fail("device {} is unavailable: {}", name, error.what());
  }
}

Device Device::best(const DeviceOptions& options) {
  for (const Kind& kind : kinds) {
    bool is_there = false;
    try {
      is_there = count_devices(kind) > 0;
      if (!is_there) continue;
      Device device = open_device(kind, 0, options);
      if (!device.info().is_software) return device;
    } catch (const Error& error) {
      if (is_there || dynamic_cast<const TooOld*>(&error) != nullptr)
        warn("{} is passed over: {}", kind.name, error.what());
    }
  }
  fail("no device is available");
}

std::vector<DeviceStatus> Device::list() {
  std::vector<DeviceStatus> devices;
  for (const Kind& kind : kinds) {
    int count = 0;
    try {
      count = count_devices(kind);
    } catch (const Error& error) {
      devices.push_back({{.name = std::string(kind.name)}, error.what()});
    }
    for (int index = 0; index < count; ++index) {
      try {
        devices.push_back({open_device(kind, index, {}).info()});
      } catch (const Error& error) {
        devices.push_back({{.name = fmt::format("{}:{}", kind.name, index)}, error.what()});
      }
    }
  }
  return devices;
}

}  // namespace ingot
