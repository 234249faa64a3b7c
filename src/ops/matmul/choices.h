#pragma once

#include <cstddef>
#include <filesystem>
#include <map>
#include <optional>
#include <string>

namespace ingot {

/// Which of a library's suggestions was measured to be the fastest for each problem. They are kept
/// in a file, so that later runs start at once and round as the first did.
class Choices {
 public:
  /// With an empty path, or one that cannot be written, they last as long as this object.
  explicit Choices(std::filesystem::path path);

  std::optional<size_t> find(const std::string& problem) const;

  /// Returns the choice that stands, which is another process's if that came first.
  size_t add(const std::string& problem, size_t choice);

 private:
  void read();

  std::filesystem::path path_;
  std::map<std::string, size_t> choices_;
};

}  // namespace ingot
