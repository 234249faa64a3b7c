// Compiles one kernel source for every target, into OUTPUT_ROOT/kernels/<name>.h and .cpp.

#include <fmt/base.h>

#include <fstream>
#include <stdexcept>

#include "emit.h"

namespace {

using namespace ingot::compiler;

/// Leaves an unchanged file alone, so that what includes it is not compiled again.
void update_file(const std::filesystem::path& path, const std::string& text) {
  if (std::filesystem::exists(path) && read_file(path) == text) return;
  std::filesystem::create_directories(path.parent_path());
  std::ofstream file(path, std::ios::binary);
  if (!(file << text << std::flush)) throw std::runtime_error("cannot write " + path.string());
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 5 && argc != 6) {
    fmt::println(stderr, "usage: kernel_compiler SOURCE SOURCE_ROOT OUTPUT_ROOT SLANGC [NVCC]");
    return 2;
  }
  try {
    const Source source = parse_source(argv[1]);
    const Toolchain toolchain{.slangc = argv[4],
                              .nvcc = argc == 6 ? argv[5] : "",
                              .source_root = argv[2],
                              .output_root = argv[3]};
    std::vector<CompiledVariant> variants;
    variants.reserve(source.variants.size());
    for (size_t index = 0; index < source.variants.size(); ++index) {
      variants.push_back(compile(source, index, toolchain));
    }
    const std::string stem = (toolchain.output_root / "kernels" / source.path.stem()).string();
    update_file(stem + ".h", emit_header(source, variants.front()));
    update_file(stem + ".cpp", emit_definitions(source, variants));
    return 0;
  } catch (const std::exception& error) {
    fmt::println(stderr, "{}: {}", argv[1], error.what());
    return 1;
  }
}
