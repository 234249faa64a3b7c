#include "formats/impostor.h"

#include "core/error.h"
#include "formats/ascii.h"

namespace ingot {
namespace {

constexpr size_t examined_bytes = 512;

bool is_web_page(std::string start) {
  start.erase(0, start.find_first_not_of(" \t\r\n\xEF\xBB\xBF"));
  return start.starts_with("<!doctype html") || start.starts_with("<html") ||
         start.starts_with("<?xml");
}

/// PyTorch writes a zip archive of a pickle, and used to write the bare pickle.
bool is_pickle(std::string_view start) {
  if (start.starts_with("PK\x03\x04")) return start.find(".pkl") != std::string_view::npos;
  return start.size() >= 2 && start[0] == '\x80' && start[1] >= 2 && start[1] <= 5;
}

}  // namespace

void reject_pickle(const std::string& name) {
  fail(
      "{} is a Python pickle, which could run code and is never opened. If you trust it, load it "
      "with transformers and call save_pretrained, which writes safetensors.",
      name);
}

void reject_impostor(std::string_view bytes, const std::string& name) {
  const std::string start(bytes.substr(0, examined_bytes));
  if (start.starts_with("version https://git-lfs")) {
    fail("{} is a Git LFS pointer, not the file itself. Run `git lfs pull` in its folder.", name);
  }
  if (is_web_page(lower_case(start))) {
    fail("{} is a web page, such as a server's error or its login form. Download the file again.",
         name);
  }
  if (is_pickle(start)) reject_pickle(name);
}

}  // namespace ingot
