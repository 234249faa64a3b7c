#include "compile.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <stdexcept>

#include "architectures.h"
#include "files.h"
#include "spirv.h"

namespace ingot::compiler {
namespace {

using Json = nlohmann::json;

// What Vulkan guarantees for push constants, and WebGPU for storage buffers.
constexpr int max_uniform_bytes = 128;
constexpr int max_buffers = 8;

/// A parameter's place among the uniforms. A buffer's is that of its element offset.
const Json& uniform_binding(const Json& parameter) {
  if (parameter.contains("binding")) return parameter["binding"];
  const Json& bindings = parameter.at("bindings");
  return bindings[0]["kind"] == "uniform" ? bindings[0] : bindings.at(1);
}

std::vector<Field> host_fields(const Json& type) {
  std::vector<Field> fields;
  for (const Json& field : type.value("fields", Json::array())) {
    const std::string scalar = field["type"].value("scalarType", "");
    if (scalar != "uint32" && scalar != "int32" && scalar != "float32") {
      throw std::runtime_error("a struct of parameters may hold only uint, int and float");
    }
    fields.push_back({scalar == "float32" ? "float" : scalar + "_t", field["name"]});
  }
  return fields;
}

class Builder {
 public:
  Builder(const Source& source, size_t index, const Toolchain& toolchain, Runner& runner)
      : source_(source),
        variant_(source.variants[index]),
        targets_(source.targets[index]),
        toolchain_(toolchain),
        runner_(runner),
        scratch_((toolchain.scratch() / source.path.stem()).string()) {
    // Named by its settings, so that adding a variant leaves the others' commands as they were.
    for (const Setting& setting : variant_) scratch_ += "-" + setting.value;
  }

  CompiledVariant build() const {
    CompiledVariant result{variant_};
    for (const EntryPoint& entry : source_.entry_points) result.entries.push_back(build(entry));
    result.least_cuda_capability = Architectures{targets_}.least_capability();
    if (result.least_cuda_capability > 0 && !toolchain_.nvcc.empty())
      result.cuda = build_cuda(result);
    return result;
  }

 private:
  bool has_target(const char* target) const { return std::ranges::count(targets_, target) > 0; }

  Architectures architectures() const {
    Architectures wanted{targets_, toolchain_.machine_codes};
    if (toolchain_.samples_older_cuda && has_target("cuda90") &&
        &variant_ != &source_.variants.front())
      wanted.targets = {"cuda90"};
    return wanted;
  }

  void add_settings(Command& command) const {
    for (const auto& [name, value] : variant_) {
      command.push_back(fmt::format("-D{}={}", name, value));
    }
  }

  void run_slang(const std::string& target, const char* macro, Command options,
                 Paths outputs) const {
    const std::string depfile = scratch_ + ".d";
    options.insert(options.begin(),
                   {toolchain_.slangc, source_.path.string(), "-I",
                    (toolchain_.source_root / "ops" / "shared").string(), "-target", target, macro,
                    "-warnings-as-errors", "all", "-line-directive-mode", "none", "-depfile",
                    depfile, "-o", outputs[0]});
    add_settings(options);
    runner_.run({std::move(options), std::move(outputs), depfile});
  }

  /// Compiles one entry point into `code`, and returns its reflection.
  Json reflect(const EntryPoint& entry, const std::string& target, const char* macro,
               std::string& code) const {
    const std::string output = scratch_ + "." + target;
    run_slang(target, macro, {"-O0", "-entry", entry.name, "-reflection-json", scratch_ + ".json"},
              {output, scratch_ + ".json"});
    code = read_file(output);
    return Json::parse(read_file(scratch_ + ".json"))["entryPoints"][0];
  }

  CompiledEntry build(const EntryPoint& entry) const {
    CompiledEntry result{.layouts = std::vector<Layout>(entry.parameters.size())};
    if (source_.is_cuda()) {
      const std::string bounds = "__launch_bounds__(";
      const std::string text = source_.text.substr(source_.text.find(bounds) + bounds.size());
      size_t length = 0;
      result.thread_count = std::stoi(text, &length);
      for (const auto& [name, value] : variant_) {
        if (text.substr(length).starts_with(" * " + name)) result.thread_count *= std::stoi(value);
      }
      return result;
    }
    if (std::ranges::count_if(entry.parameters, &Parameter::is_buffer) > max_buffers) {
      throw std::runtime_error(fmt::format("{} has over {} buffers", entry.name, max_buffers));
    }

    const Json spirv = reflect(entry, "spirv", "-DTARGET_SPIRV", result.spirv);
    result.spirv = for_every_driver(result.spirv);
    result.thread_count = spirv["threadGroupSize"][0];
    for (size_t i = 0; i < entry.parameters.size(); ++i) {
      const Json& parameter = spirv["parameters"][i];
      const Json& binding = uniform_binding(parameter);
      Layout& layout = result.layouts[i];
      layout.spirv_offset = binding["offset"];
      if (layout.spirv_offset + binding["size"].get<int>() > max_uniform_bytes) {
        throw std::runtime_error(
            fmt::format("{} has over {} bytes of parameters", entry.name, max_uniform_bytes));
      }
      if (!entry.parameters[i].is_buffer()) layout.fields = host_fields(parameter["type"]);
    }

    // WGSL has no 16-bit integers to keep bf16 in.
    if (has_target("wgsl") && std::ranges::count(variant_, "bf16", &Setting::value) == 0) {
      const Json wgsl = reflect(entry, "wgsl", "-DTARGET_WGSL", result.wgsl);
      for (size_t i = 0; i < entry.parameters.size(); ++i) {
        result.layouts[i].wgsl_offset = uniform_binding(wgsl["parameters"][i])["offset"];
      }
    }
    return result;
  }

  /// Slang has no way to say `__launch_bounds__`.
  void add_launch_bounds(const CompiledVariant& compiled) const {
    std::string code = read_file(scratch_ + ".cu");
    for (size_t i = 0; i < compiled.entries.size(); ++i) {
      const EntryPoint& entry = source_.entry_points[i];
      if (entry.resident_groups.empty()) continue;
      code.insert(code.find("void " + entry.name + "("),
                  fmt::format("__launch_bounds__({}, {}) ", compiled.entries[i].thread_count,
                              entry.resident_groups));
    }
    for (const auto& [name, value] : variant_) {
      if (std::isdigit(value[0]) != 0) code.insert(0, fmt::format("#define {} {}\n", name, value));
    }
    write_file(scratch_ + ".cu", code);
  }

  std::string build_cuda(const CompiledVariant& compiled) const {
    const std::string output = scratch_ + ".fatbin";
    Command nvcc{toolchain_.nvcc,
                 "-fatbin",
                 "--use_fast_math",
                 "-std=c++17",
                 "-o",
                 output,
                 "-MMD",
                 "-MF",
                 scratch_ + ".d",
                 "-I" + toolchain_.source_root.string(),
                 "-I" + toolchain_.output_root.string(),
                 "-include",
                 "ops/shared/conversions.cuh",
                 "-include",
                 "ops/shared/matrices.cuh",
                 "-include",
                 "ops/shared/overlap.cuh",
                 "-include",
                 "ops/shared/rows.cuh"};
    std::ranges::copy(architectures().nvcc_options(), std::back_inserter(nvcc));
    if (source_.is_cuda()) {
      nvcc.insert(nvcc.end(), {"-Werror=all-warnings", source_.path.string()});
      add_settings(nvcc);
    } else {
      run_slang("cuda", "-DTARGET_CUDA", {}, {scratch_ + ".cu"});
      add_launch_bounds(compiled);
      // Slang's own preamble draws warnings.
      nvcc.insert(nvcc.end(), {"-w", scratch_ + ".cu"});
    }
    runner_.run({nvcc, {output}, scratch_ + ".d"});
    return read_file(output);
  }

  const Source& source_;
  const Variant& variant_;
  const std::vector<std::string>& targets_;
  const Toolchain& toolchain_;
  Runner& runner_;
  std::string scratch_;
};

}  // namespace

CompiledVariant compile(const Source& source, size_t index, const Toolchain& toolchain,
                        Runner& runner) {
  std::filesystem::create_directories(toolchain.scratch());
  return Builder(source, index, toolchain, runner).build();
}

}  // namespace ingot::compiler
