// The files that a fuzz target's input stands for. They last until the next are written.
#pragma once

#include <string_view>

#include "formats/file.h"

namespace ingot::testing {

Path scratch_folder();

Path file_of(const Path& name, std::string_view contents);

/// Lines of "@@@@" part the files, and each starts with a line that has its name.
Path folder_of(std::string_view input);

}  // namespace ingot::testing
