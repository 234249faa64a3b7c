#include "runner.h"

#include <fmt/ranges.h>

#include <cstdlib>
#include <random>
#include <stdexcept>

#include "files.h"

// The cache has a folder for each command. In it, `inputs` names the files that the command last
// read, and a folder for each content of those holds the outputs by number.

namespace ingot::compiler {
namespace {

namespace fs = std::filesystem;

void execute(const Command& command) {
  std::string line;
  for (const std::string& word : command) line += " '" + replace_all(word, "'", "'\\''") + "'";
  // NOLINTNEXTLINE(bugprone-command-processor): every word is quoted.
  if (std::system(line.c_str()) != 0) throw std::runtime_error("this failed:" + line);
}

std::string digest_of(const std::string& bytes) {
  return fmt::format("{:016x}", std::hash<std::string>{}(bytes));
}

/// Other builds see the whole file or none.
void publish(const fs::path& path, const std::string& bytes) {
  const fs::path draft = fmt::format("{}.{}", path.string(), std::random_device()());
  write_file(draft, bytes);
  fs::rename(draft, path);
}

}  // namespace

Runner::Runner(fs::path cache, Paths roots) : cache_(std::move(cache)), roots_(std::move(roots)) {}

void Runner::run(const Job& job) {
  const fs::path folder =
      cache_ / digest_of(digest_of_compiler(job.command[0]) +
                         without_roots(fmt::to_string(
                             fmt::join(job.command.begin() + 1, job.command.end(), "\n"))));
  if (!cache_.empty() && restore(job, folder)) return;

  execute(job.command);
  const Names inputs = read_depfile(job.depfile);
  note(inputs);
  if (cache_.empty()) return;
  const fs::path entry = entry_for(folder, inputs);
  for (size_t i = 0; i < job.outputs.size(); ++i) {
    publish(entry / std::to_string(i), read_file(job.outputs[i]));
  }
  publish(folder / "inputs", without_roots(fmt::to_string(fmt::join(inputs, "\n"))));
}

std::set<std::string> Runner::inputs() const {
  const std::scoped_lock lock(mutex_);
  return inputs_;
}

std::string Runner::without_roots(std::string text) const {
  for (size_t i = 0; i < roots_.size(); ++i) {
    text = replace_all(text, roots_[i].string(), fmt::format("<root {}>", i));
  }
  return text;
}

std::string Runner::with_roots(std::string text) const {
  for (size_t i = 0; i < roots_.size(); ++i) {
    text = replace_all(text, fmt::format("<root {}>", i), roots_[i].string());
  }
  return text;
}

std::string Runner::digest_of_compiler(const std::string& path) {
  const std::scoped_lock lock(mutex_);
  std::string& digest = compilers_[path];
  if (digest.empty()) digest = digest_of(read_file(path));
  return digest;
}

fs::path Runner::entry_for(const fs::path& folder, const Names& inputs) const {
  std::string digests;
  for (const std::string& input : inputs) {
    digests += without_roots(input) + (fs::exists(input) ? digest_of(read_file(input)) : "");
  }
  return folder / digest_of(digests);
}

bool Runner::restore(const Job& job, const fs::path& folder) {
  if (!fs::exists(folder / "inputs")) return false;
  const Names inputs = split(with_roots(read_file(folder / "inputs")), "\n");
  const fs::path entry = entry_for(folder, inputs);
  for (size_t i = 0; i < job.outputs.size(); ++i) {
    const fs::path kept = entry / std::to_string(i);
    if (!fs::exists(kept)) return false;
    write_file(job.outputs[i], read_file(kept));
  }
  note(inputs);
  return true;
}

void Runner::note(const Names& inputs) {
  const std::scoped_lock lock(mutex_);
  inputs_.insert(inputs.begin(), inputs.end());
}

}  // namespace ingot::compiler
