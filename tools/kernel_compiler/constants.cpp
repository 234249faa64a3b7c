#include "constants.h"

#include <fmt/format.h>

#include "files.h"

namespace ingot::compiler {

std::string emit_constants(const std::filesystem::path& source) {
  std::string text;
  int condition_depth = 0;
  for (const std::string& line : split(read_file(source), "\n")) {
    if (line.starts_with("#if")) ++condition_depth;
    if (line.starts_with("#endif")) --condition_depth;
    if (condition_depth > 0) continue;

    if (line.starts_with("enum ") && line.ends_with("}")) {
      text += fmt::format("enum class {};\n", replace_all(line.substr(5), ": uint", ": uint32_t"));
    }
    const std::vector<std::string> words = split(line.substr(0, line.find(';')), " ");
    if (!line.starts_with("static const ") || words.size() != 6 ||
        words[5].find_first_not_of("0123456789.e-") != std::string::npos) {
      continue;
    }
    text += fmt::format("constexpr {} {} = {};\n", words[2] == "float" ? "float" : "int64_t",
                        words[3], words[5]);
  }
  return fmt::format(
      "// Generated from {}.\n#pragma once\n#include <cstdint>\nnamespace ingot::slang::{} "
      "{{\n{}}}\n",
      source.filename().string(), source.stem().string(), text);
}

}  // namespace ingot::compiler
