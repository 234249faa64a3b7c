#include "fuzz/files.h"

#include <algorithm>
#include <regex>

#include "support/temporary_folder.h"

namespace ingot::testing {
namespace {

void empty_scratch_folder() {
  std::filesystem::remove_all(scratch_folder());
  make_folders(scratch_folder());
}

Path write(const Path& name, std::string_view contents) {
  Path path = scratch_folder() / name;
  make_folders(path.parent_path());
  File(path, File::Mode::replace).write(bytes_of(contents));
  return path;
}

}  // namespace

Path scratch_folder() {
  static const TemporaryFolder root;
  return root / "files";
}

Path file_of(const Path& name, std::string_view contents) {
  empty_scratch_folder();
  return write(name, contents);
}

Path folder_of(std::string_view input) {
  constexpr std::string_view separator = "\n@@@@\n";
  constexpr size_t longest_name = 64;
  // No such name leads out of the folder.
  static const std::regex plain_name(R"((\w+/)?[\w-]+(\.\w+)+)");
  empty_scratch_folder();
  while (!input.empty()) {
    const std::string_view part = input.substr(0, input.find(separator));
    const std::string name(part.substr(0, std::min(part.find('\n'), longest_name)));
    if (name.size() < part.size() && std::regex_match(name, plain_name))
      write(name, part.substr(name.size() + 1));
    input.remove_prefix(std::min(input.size(), part.size() + separator.size()));
  }
  return scratch_folder();
}

}  // namespace ingot::testing
