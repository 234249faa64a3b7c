#include "output.h"

#include <cerrno>
#include <cstdio>
#include <cstring>

#include "core/error.h"

namespace ingot::cli {

void print_text(std::string_view text) {
  if (std::fwrite(text.data(), 1, text.size(), stdout) != text.size() || std::fflush(stdout) != 0) {
    fail("cannot write to stdout: {}", std::strerror(errno));
  }
}

void print_json(const Json& json) {
  // A path need not be UTF-8.
  print_text(json.dump(-1, ' ', false, Json::error_handler_t::replace) + "\n");
}

}  // namespace ingot::cli
