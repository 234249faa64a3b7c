#pragma once

#include <cstdio>

// The standard streams, and what else belongs to a whole program.

namespace ingot::os {

bool is_terminal(std::FILE* stream);
/// 0 if the stream is not a terminal.
int terminal_columns(std::FILE* stream);

/// Makes the streams carry UTF-8 unchanged, and a file that outgrows its limit an ordinary failed
/// write. Only a program's `main` calls it.
void start_program();

/// For the loss of the terminal, and of a pipe's reader. A signal that is ignored, as under nohup,
/// stays so. Windows has neither.
void catch_hang_ups(void (*handler)(int));
void catch_broken_pipes(void (*handler)(int));

/// Many systems start a process with room for only 1,024 open files and sockets.
void allow_all_descriptors();

}  // namespace ingot::os
