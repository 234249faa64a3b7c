#pragma once

#include <gtest/gtest.h>

#include <string>
#include <vector>

#include "ingot/device.h"

namespace ingot::testing {

/// Those in INGOT_TEST_DEVICES, separated by commas; "cpu,vulkan,webgpu" by default.
std::vector<std::string> device_names();

/// Opens a device once for each set of options, as that takes longer than most tests do. A device
/// that is named and missing throws, and so fails the test.
Device shared_device(const std::string& name, const DeviceOptions& options = {});

/// Runs each test once on each device.
class DeviceTest : public ::testing::TestWithParam<std::string> {
 protected:
  static Device device(const DeviceOptions& options = {}) {
    return shared_device(GetParam(), options);
  }
};

std::string test_name_of(const ::testing::TestParamInfo<std::string>& device);

}  // namespace ingot::testing

#define INSTANTIATE_ON_DEVICES(suite)                                                      \
  INSTANTIATE_TEST_SUITE_P(, suite, ::testing::ValuesIn(::ingot::testing::device_names()), \
                           ::ingot::testing::test_name_of)
