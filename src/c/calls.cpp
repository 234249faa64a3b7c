#include "c/calls.h"

#include "ingot/c/device.h"

namespace ingot {
namespace {

thread_local std::string last_error;

}  // namespace

void set_last_error(const char* message) { last_error = message; }

}  // namespace ingot

using namespace ingot;

int ingot_c_api_version() { return INGOT_C_API_VERSION; }

const char* ingot_last_error() { return last_error.c_str(); }

int ingot_device_open(const char* name, int threads, ingot_device** device) {
  return guarded([&] {
    require(device, "the place for the device");
    *device = new ingot_device{Device::open(&require(name, "the name"), {.threads = threads})};
  });
}

void ingot_device_close(ingot_device* device) { delete device; }
