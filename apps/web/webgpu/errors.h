#pragma once

#include "webgpu/objects.h"

namespace ingot::web {

/// Opens an error scope of each kind, which the next `wgpuDevicePoll` closes and reports.
///
/// An `uncapturederror` event may arrive after the result that it spoils has been read. A scope's
/// answer can be waited for, and the device polls before it trusts any result.
void start_catching_errors(const WGPUDeviceImpl& device);

}  // namespace ingot::web
