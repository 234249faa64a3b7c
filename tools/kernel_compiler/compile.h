#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "runner.h"
#include "source.h"

namespace ingot::compiler {

struct Toolchain {
  std::string slangc;
  std::string nvcc;  ///< Empty in a build without CUDA.
  std::filesystem::path source_root;
  std::filesystem::path output_root;
  /// Of a source with code for compute capability 9.0, only the first variant gets older GPUs' too.
  bool samples_older_cuda = false;
  std::vector<int> machine_codes;  ///< As in architectures.h.

  std::filesystem::path scratch() const { return output_root / "scratch"; }
};

struct Field {
  std::string type;
  std::string name;
};

/// A parameter as the Slang compiler laid it out.
struct Layout {
  int spirv_offset = 0;
  int wgsl_offset = 0;
  std::vector<Field> fields;  ///< Of a struct.
};

struct CompiledEntry {
  int thread_count = 0;
  std::vector<Layout> layouts;
  std::string spirv;
  std::string wgsl;
};

struct CompiledVariant {
  Variant settings;
  std::vector<CompiledEntry> entries;
  std::string cuda;  ///< Holds every entry point.
  int least_cuda_capability = 0;
};

/// Builds the variant at `index`.
CompiledVariant compile(const Source& source, size_t index, const Toolchain& toolchain,
                        Runner& runner);

}  // namespace ingot::compiler
