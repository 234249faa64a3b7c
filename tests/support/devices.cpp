#include "support/devices.h"

#include <algorithm>
#include <cstdlib>
#include <map>
#include <sstream>
#include <tuple>

namespace ingot::testing {
namespace {

/// Closes the devices after the last test, while their drivers are still whole.
class OpenDevices : public ::testing::Environment {
 public:
  void TearDown() override { devices.clear(); }

  std::map<std::tuple<std::string, int, size_t, bool, bool, bool, bool, int>, Device> devices;
};

auto* const open_devices =
    static_cast<OpenDevices*>(::testing::AddGlobalTestEnvironment(new OpenDevices));

}  // namespace

std::vector<std::string> device_names() {
  const char* listed = std::getenv("INGOT_TEST_DEVICES");
  std::istringstream stream(listed != nullptr ? listed : "cpu,vulkan,webgpu");
  std::vector<std::string> names;
  for (std::string name; std::getline(stream, name, ',');) names.push_back(name);
  return names;
}

Device shared_device(const std::string& name, const DeviceOptions& options) {
  const std::tuple key{name,
                       options.threads,
                       options.max_binding_bytes,
                       options.portable_only,
                       options.default_limits,
                       options.deterministic,
                       options.check_memory,
                       options.max_cuda_capability};
  auto& devices = open_devices->devices;
  if (!devices.contains(key)) devices.emplace(key, Device::open(name, options));
  return devices.at(key);
}

std::string test_name_of(const ::testing::TestParamInfo<std::string>& device) {
  std::string name = device.param;
  std::ranges::replace(name, ':', '_');
  return name;
}

}  // namespace ingot::testing
