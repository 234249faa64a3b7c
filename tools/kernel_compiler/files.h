#pragma once

#include <filesystem>
#include <set>
#include <string>
#include <vector>

namespace ingot::compiler {

std::string read_file(const std::filesystem::path& path);

/// Makes the folders on the way too.
void write_file(const std::filesystem::path& path, const std::string& bytes);

/// The prerequisites in a compiler's rules for Make, each once.
std::vector<std::string> read_depfile(const std::filesystem::path& path);

void write_depfile(const std::filesystem::path& path, const std::string& target,
                   const std::set<std::string>& prerequisites);

/// The non-empty pieces between any of `separators`.
std::vector<std::string> split(const std::string& text, const char* separators);

std::string replace_all(std::string text, const std::string& from, const std::string& to);

}  // namespace ingot::compiler
