#pragma once

#include <cstdint>

namespace ingot::os {

/// A descriptor, or a handle of Winsock.
using Socket = uintptr_t;

/// Lets a server have its port again as soon as it has ended, and no other share it meanwhile.
void keep_port(Socket socket);

/// Wakes whatever waits to read from it, or to read or write.
void end_reading(Socket socket);
void end_traffic(Socket socket);

bool close_socket(Socket socket);

}  // namespace ingot::os
