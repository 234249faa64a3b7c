#include "files.h"

#include <fstream>
#include <sstream>
#include <stdexcept>

namespace ingot::compiler {

std::string read_file(const std::filesystem::path& path) {
  const std::ifstream file(path, std::ios::binary);
  if (!file) throw std::runtime_error("cannot read " + path.string());
  std::ostringstream text;
  text << file.rdbuf();
  return text.str();
}

void write_file(const std::filesystem::path& path, const std::string& bytes) {
  std::filesystem::create_directories(path.parent_path());
  std::ofstream file(path, std::ios::binary);
  if (!(file << bytes << std::flush)) throw std::runtime_error("cannot write " + path.string());
}

std::vector<std::string> read_depfile(const std::filesystem::path& path) {
  // A space within a name is escaped, and stands as a control character while names are split.
  const std::string text = replace_all(replace_all(read_file(path), "\\\n", " "), "\\ ", "\x1F");
  std::set<std::string> names;
  for (const std::string& rule : split(text, "\n")) {
    for (const std::string& name : split(rule.substr(rule.find(':') + 1), " ")) {
      names.insert(std::filesystem::absolute(replace_all(name, "\x1F", " ")).lexically_normal());
    }
  }
  return {names.begin(), names.end()};
}

void write_depfile(const std::filesystem::path& path, const std::string& target,
                   const std::set<std::string>& prerequisites) {
  std::string text = replace_all(target, " ", "\\ ") + ":";
  for (const std::string& name : prerequisites) text += " " + replace_all(name, " ", "\\ ");
  write_file(path, text + "\n");
}

std::vector<std::string> split(const std::string& text, const char* separators) {
  std::vector<std::string> pieces;
  for (size_t end = 0, begin = 0;
       (begin = text.find_first_not_of(separators, end)) != std::string::npos;) {
    end = text.find_first_of(separators, begin);
    pieces.push_back(text.substr(begin, end - begin));
  }
  return pieces;
}

std::string replace_all(std::string text, const std::string& from, const std::string& to) {
  for (size_t at = 0; (at = text.find(from, at)) != std::string::npos; at += to.size()) {
    text.replace(at, from.size(), to);
  }
  return text;
}

}  // namespace ingot::compiler
