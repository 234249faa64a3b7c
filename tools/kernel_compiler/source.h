#pragma once

#include <filesystem>
#include <string>
#include <vector>

// A kernel source is Slang or CUDA C++. Comment lines in it say how it is built:
//
//   // variants: ELEMENT=f32|bf16 TILE=8|16   one build for each combination; lines add up
//   // targets: spirv                         for the variants below; by default spirv wgsl cuda
//   // specializes: matmul                    takes the arguments of that source's kernels
//
// The value `quantized` stands for each of the quantized types.
// The target cuda gives code for every NVIDIA GPU; cuda80, cuda89 and cuda90 for compute capability
// 8.0, 8.9 and 9.0 onwards; and hopper for instructions that 9.0 alone has. CUDA C++ is cuda80.
// A kernel that starts early (overlap.slang) needs cuda90 or hopper among its targets for CUDA.
// `// includes: NAME` gives CUDA C++ the structs of parameters that such a source has.
// A line `// groups: N` before an entry point has nvcc leave registers for N groups on a
// multiprocessor. N may use the settings that are numbers. A specialist's entry point is named
// after the kernel that it replaces, plus one `_suffix`.
// The threads in a CUDA kernel's `__launch_bounds__` are a number, or one times a setting.
// A Slang file's `static const` whole numbers reach C++ as slang::FILE::NAME, in
// kernels/constants/.

namespace ingot::compiler {

struct Parameter {
  std::string type;     ///< "Input", "Output" or "Tiles" for a buffer.
  std::string element;  ///< A buffer's element type, or the setting that holds it.
  std::string name;

  bool is_buffer() const { return !element.empty(); }
};

struct EntryPoint {
  std::string name;
  std::vector<Parameter> parameters;
  std::string resident_groups;
};

struct Setting {
  std::string name;
  std::string value;
};

using Variant = std::vector<Setting>;

struct Source {
  std::filesystem::path path;
  std::string text;
  std::vector<EntryPoint> entry_points;
  std::vector<Variant> variants;
  std::vector<std::vector<std::string>> targets;  ///< Of each variant.
  std::string specializes;
  std::string includes;

  bool is_cuda() const { return path.extension() == ".cu"; }
};

Source parse_source(const std::filesystem::path& path);

}  // namespace ingot::compiler
