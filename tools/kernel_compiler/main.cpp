// Compiles one kernel source for every target, into OUTPUT_ROOT/kernels/<name>.h and .cpp, and
// lists what that read in <name>.d. With --constants, writes kernels/constants/<name>.h for each
// Slang file instead.

#include <fmt/base.h>

#include <atomic>
#include <future>
#include <stdexcept>
#include <thread>

#include "constants.h"
#include "core/cache_folder.h"
#include "emit.h"
#include "files.h"

namespace {

using namespace ingot::compiler;

/// Leaves an unchanged file alone, so that what includes it is not compiled again.
void update_file(const std::filesystem::path& path, const std::string& text) {
  if (!std::filesystem::exists(path) || read_file(path) != text) write_file(path, text);
}

std::vector<CompiledVariant> compile_all(const Source& source, const Toolchain& toolchain,
                                         Runner& runner) {
  std::vector<CompiledVariant> variants(source.variants.size());
  std::atomic<size_t> next = 0;
  const auto work = [&] {
    for (size_t i = next++; i < variants.size(); i = next++) {
      variants[i] = compile(source, i, toolchain, runner);
    }
  };
  std::vector<std::future<void>> workers(std::max(1U, std::thread::hardware_concurrency()));
  for (auto& worker : workers) worker = std::async(std::launch::async, work);
  for (auto& worker : workers) worker.get();
  return variants;
}

void build(const Source& source, const Toolchain& toolchain) {
  const std::filesystem::path caches = ingot::cache_folder();
  Runner runner(caches.empty() ? caches : caches / "kernels",
                {toolchain.output_root, toolchain.source_root});
  const std::vector<CompiledVariant> variants = compile_all(source, toolchain, runner);

  const std::string stem = (toolchain.output_root / "kernels" / source.path.stem()).string();
  update_file(stem + ".h", emit_header(source, variants.front()));
  update_file(stem + ".cpp", emit_definitions(source, variants));
  std::set<std::string> inputs = runner.inputs();
  std::erase_if(inputs, [&](const std::string& input) {
    return input.starts_with(toolchain.scratch().string()) || input == stem + ".h";
  });
  write_depfile(stem + ".d", stem + ".cpp", inputs);
}

void write_constants(const std::filesystem::path& output_root, const Paths& sources) {
  for (const std::filesystem::path& source : sources) {
    update_file(output_root / "kernels" / "constants" / (source.stem() += ".h"),
                emit_constants(source));
  }
}

Toolchain parse_toolchain(const std::vector<std::string>& words) {
  Toolchain toolchain{.slangc = words[2],
                      .nvcc = words.size() > 3 ? words[3] : "",
                      .source_root = words[0],
                      .output_root = words[1]};
  for (size_t i = 4; i < words.size(); ++i) {
    if (words[i] == "--sample-older") {
      toolchain.samples_older_cuda = true;
    } else {
      toolchain.machine_codes.push_back(std::stoi(words[i]));
    }
  }
  return toolchain;
}

}  // namespace

int main(int argc, char** argv) {
  const bool wants_constants = argc > 2 && std::string_view(argv[1]) == "--constants";
  if (!wants_constants && argc < 5) {
    fmt::println(stderr, "usage: kernel_compiler SOURCE SOURCE_ROOT OUTPUT_ROOT SLANGC");
    fmt::println(stderr, "                       [NVCC [--sample-older] [CAPABILITY...]]");
    fmt::println(stderr, "       kernel_compiler --constants OUTPUT_ROOT SOURCE...");
    return 2;
  }
  try {
    if (wants_constants) {
      write_constants(argv[2], {argv + 3, argv + argc});
    } else {
      build(parse_source(argv[1]), parse_toolchain({argv + 2, argv + argc}));
    }
    return 0;
  } catch (const std::exception& error) {
    fmt::println(stderr, "{}: {}", argv[1], error.what());
    return 1;
  }
}
