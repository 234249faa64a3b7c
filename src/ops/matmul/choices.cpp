#include "ops/matmul/choices.h"

#include <fmt/format.h>

#include <fstream>
#include <sstream>

namespace ingot {
namespace {

// A line is this, a problem, its choice, and a full stop, which a write that was cut off lacks.
constexpr std::string_view format_version = "v1";

}  // namespace

Choices::Choices(std::filesystem::path path) : path_(std::move(path)) { read(); }

std::optional<size_t> Choices::find(const std::string& problem) const {
  const auto found = choices_.find(problem);
  return found != choices_.end() ? std::optional(found->second) : std::nullopt;
}

size_t Choices::add(const std::string& problem, size_t choice) {
  std::error_code ignored;
  std::filesystem::create_directories(path_.parent_path(), ignored);
  std::ofstream(path_, std::ios::app)
      << fmt::format("\n{} {} {} .", format_version, problem, choice);
  read();
  return choices_.emplace(problem, choice).first->second;
}

void Choices::read() {
  std::ifstream file(path_);
  for (std::string line; std::getline(file, line);) {
    std::string version;
    std::string problem;
    size_t choice = 0;
    std::string stop;
    std::istringstream(line) >> version >> problem >> choice >> stop;
    if (version == format_version && stop == ".") choices_.emplace(problem, choice);
  }
}

}  // namespace ingot
