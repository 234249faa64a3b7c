#pragma once

#include <filesystem>
#include <map>
#include <mutex>
#include <set>
#include <string>
#include <vector>

namespace ingot::compiler {

using Command = std::vector<std::string>;
using Paths = std::vector<std::filesystem::path>;

/// One run of a compiler.
struct Job {
  Command command;
  Paths outputs;
  std::filesystem::path depfile;  ///< Where the command lists what it read, as a rule for Make.
};

/// Runs compilers, from any thread, or takes their outputs from a cache.
///
/// An entry is found by the compiler, its arguments and the content of every file that it read.
/// Paths count from `roots`, so all checkouts share the entries.
class Runner {
 public:
  /// With an empty `cache`, every job runs. Of `roots` that nest, the inner comes first.
  Runner(std::filesystem::path cache, Paths roots);

  void run(const Job& job);

  /// What the jobs so far have read, whether they ran or not.
  std::set<std::string> inputs() const;

 private:
  using Names = std::vector<std::string>;

  std::string without_roots(std::string text) const;
  std::string with_roots(std::string text) const;
  std::string digest_of_compiler(const std::string& path);
  std::filesystem::path entry_for(const std::filesystem::path& folder, const Names& inputs) const;
  bool restore(const Job& job, const std::filesystem::path& folder);
  void note(const Names& inputs);

  std::filesystem::path cache_;
  Paths roots_;
  mutable std::mutex mutex_;
  std::map<std::string, std::string> compilers_;
  std::set<std::string> inputs_;
};

}  // namespace ingot::compiler
