#pragma once

#include <cstddef>
#include <string>

// What the operating system says about this machine.

namespace ingot::os {

std::string machine_name();
std::string processor_name();

/// The cores that this process may run on.
int core_count();

size_t memory_bytes();

/// What can be allocated without swapping or passing a container's limit.
size_t available_bytes();

/// Asks for large pages where whole ones fit, which makes streaming through the memory faster.
void prefer_large_pages(std::byte* first, size_t size_bytes);

/// Whether this process may use the tiles of AMX, on a processor that has them.
bool ask_for_tiles();

}  // namespace ingot::os
