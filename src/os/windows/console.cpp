#include "os/console.h"

#include <fcntl.h>
#include <io.h>

#include "os/windows/system.h"

namespace ingot::os {

bool is_terminal(std::FILE* stream) {
  DWORD mode = 0;
  return GetConsoleMode(handle_of(stream), &mode);
}

int terminal_columns(std::FILE* stream) {
  CONSOLE_SCREEN_BUFFER_INFO screen{};
  if (!GetConsoleScreenBufferInfo(handle_of(stream), &screen)) return 0;
  return screen.srWindow.Right - screen.srWindow.Left + 1;
}

void start_program() {
  SetConsoleCP(CP_UTF8);
  SetConsoleOutputCP(CP_UTF8);
  if (!is_terminal(stdin)) _setmode(_fileno(stdin), _O_BINARY);
  for (std::FILE* stream : {stdout, stderr}) {
    if (DWORD mode = 0; GetConsoleMode(handle_of(stream), &mode)) {
      SetConsoleMode(handle_of(stream), mode | ENABLE_VIRTUAL_TERMINAL_PROCESSING);
    } else {
      _setmode(_fileno(stream), _O_BINARY);
    }
  }
}

void catch_hang_ups(void (* /*handler*/)(int)) {}
void catch_broken_pipes(void (* /*handler*/)(int)) {}

void allow_all_descriptors() {}

}  // namespace ingot::os
