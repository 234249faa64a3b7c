#include "os/socket.h"

#include <winsock2.h>

namespace ingot::os {

void keep_port(Socket socket) {
  const BOOL yes = TRUE;
  ::setsockopt(socket, SOL_SOCKET, SO_EXCLUSIVEADDRUSE, reinterpret_cast<const char*>(&yes),
               sizeof yes);
}

void end_reading(Socket socket) { ::shutdown(socket, SD_RECEIVE); }
void end_traffic(Socket socket) { ::shutdown(socket, SD_BOTH); }

bool close_socket(Socket socket) { return ::closesocket(socket) == 0; }

}  // namespace ingot::os
