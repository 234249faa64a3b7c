#pragma once

#include "core/backend.h"
#include "device/cpu/thread_pool.h"

namespace ingot {

/// The first element of a binding on the CPU device; null if it is absent.
std::byte* host_address(const Binding& binding);

/// The threads of the CPU device, for the `call` of a launch on it.
ThreadPool& host_threads(Backend& backend);

}  // namespace ingot
