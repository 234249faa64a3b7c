#pragma once

#include <cstdio>
#include <filesystem>

namespace ingot::os {

bool can_run(const std::filesystem::path& program);

struct Ending {
  int status = 0;
  int signal = 0;  ///< That ended it, or 0.
};

/// Waits for it, and throws std::system_error if it cannot start. In a group of its own, it
/// outlives a Ctrl-C.
Ending run_program(const std::filesystem::path& program, std::FILE* input, std::FILE* output);

}  // namespace ingot::os
