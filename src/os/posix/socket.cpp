#include "os/socket.h"

#include <sys/socket.h>
#include <unistd.h>

namespace ingot::os {

void keep_port(Socket socket) {
  const int yes = 1;
  ::setsockopt(static_cast<int>(socket), SOL_SOCKET, SO_REUSEADDR, &yes, sizeof yes);
}

void end_reading(Socket socket) { ::shutdown(static_cast<int>(socket), SHUT_RD); }
void end_traffic(Socket socket) { ::shutdown(static_cast<int>(socket), SHUT_RDWR); }

bool close_socket(Socket socket) { return ::close(static_cast<int>(socket)) == 0; }

}  // namespace ingot::os
