#include "output.h"

#include <cerrno>
#include <cstdio>
#include <cstring>

#include "core/error.h"

namespace ingot::cli {

void print_text(std::string_view given) {
  const std::string text = fit_for(stdout, given);
  if (std::fwrite(text.data(), 1, text.size(), stdout) != text.size() || std::fflush(stdout) != 0) {
    fail("cannot write to stdout: {}", std::strerror(errno));
  }
}

void print_json(const Json& json) {
  // A path need not be UTF-8.
  print_text(json.dump(-1, ' ', false, Json::error_handler_t::replace) + "\n");
}

void require_replaceable(const Path& path, std::string_view start, std::string_view kind) {
  if (!is_file(path) || std::filesystem::is_empty(path) || starts_with(path, start)) return;
  fail("{} is there already, and is not {}. Choose another name.", path.string(), kind);
}

}  // namespace ingot::cli
