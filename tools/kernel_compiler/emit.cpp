#include "emit.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cctype>
#include <set>

namespace ingot::compiler {
namespace {

using fmt::format;

/// The struct of an entry point's arguments: `layer_norm` has `LayerNorm`.
std::string arguments_name(const Source& source, const EntryPoint& entry) {
  const std::string name =
      source.specializes.empty() ? entry.name : entry.name.substr(0, entry.name.rfind('_'));
  std::string result;
  for (size_t i = 0; i < name.size(); ++i) {
    if (name[i] == '_') continue;
    result += i == 0 || name[i - 1] == '_' ? static_cast<char>(std::toupper(name[i])) : name[i];
  }
  return result;
}

std::string signature(const EntryPoint& entry) {
  std::string result;
  for (const Parameter& parameter : entry.parameters) {
    result += format("{} {};", parameter.type, parameter.name);
  }
  return result;
}

std::string host_type(const Parameter& parameter) {
  if (parameter.type == "uint" || parameter.type == "int") return parameter.type + "32_t";
  return parameter.type == "uint4" ? "std::array<uint32_t, 4>" : parameter.type;
}

std::string emit_structs(const Source& source, const CompiledVariant& variant) {
  std::string text;
  std::set<std::string> done;
  for (size_t e = 0; e < source.entry_points.size(); ++e) {
    const std::vector<Parameter>& parameters = source.entry_points[e].parameters;
    for (size_t p = 0; p < parameters.size(); ++p) {
      const std::vector<Field>& fields = variant.entries[e].layouts[p].fields;
      if (fields.empty() || !done.insert(parameters[p].type).second) continue;
      // Several sources may take a struct from one Slang module.
      text += format("#ifndef INGOT_HAS_{0}\n#define INGOT_HAS_{0}\nstruct {0} {{\n",
                     parameters[p].type);
      for (const Field& field : fields) text += format("  {} {};\n", field.type, field.name);
      text += "};\n#endif\n";
    }
  }
  return text;
}

std::string emit_arguments(const std::string& name, const EntryPoint& entry) {
  std::string text = format("struct {} {{\n", name);
  std::vector<std::string> members;
  for (const Parameter& parameter : entry.parameters) {
    text += format("  {} {};\n", host_type(parameter), parameter.name);
    members.push_back(parameter.name);
  }
  text += format("  static constexpr std::string_view signature = \"{}\";\n", signature(entry));
  text += format("  auto tie() const {{ return std::tie({}); }}\n}};\n", fmt::join(members, ", "));
  return text + format("void run_on_host(const {}& arguments, ThreadPool& threads);\n", name);
}

std::string emit_bytes(const std::string& name, const std::string& bytes) {
  std::string text = format("alignas(16) constexpr char {}_bytes[] = \"", name);
  for (size_t i = 0; i < bytes.size(); ++i) {
    text += format("\\{:o}", static_cast<unsigned char>(bytes[i]));
    if (i % 1024 == 1023) text += "\"\n\"";
  }
  return text +
         format("\";\nconstexpr std::string_view {0}{{{0}_bytes, {1}}};\n", name, bytes.size());
}

std::string emit_parameters(const EntryPoint& entry, const CompiledEntry& compiled,
                            const Variant& settings) {
  std::string text;
  for (size_t i = 0; i < entry.parameters.size(); ++i) {
    const Parameter& parameter = entry.parameters[i];
    const auto setting = std::ranges::find(settings, parameter.element, &Setting::name);
    const std::string dtype = setting != settings.end() ? setting->value : parameter.element;
    text += format("{{{}, {}, {}}}, ", parameter.is_buffer() ? "DType::" + dtype : "std::nullopt",
                   compiled.layouts[i].spirv_offset, compiled.layouts[i].wgsl_offset);
  }
  return text;
}

}  // namespace

std::string emit_header(const Source& source, const CompiledVariant& any_variant) {
  std::string text = format("// Generated from {}.\n#pragma once\n#include <cstdint>\n",
                            source.path.filename().string());
  const bool is_specialist = !source.specializes.empty();
  if (!source.includes.empty()) text += format("#include \"kernels/{}.h\"\n", source.includes);
  text += is_specialist
              ? format("#include \"kernels/{}.h\"\n", source.specializes)
              : format("namespace ingot::kernels {{\n{}}}\n", emit_structs(source, any_variant));
  text += "#ifndef __CUDACC__\n#include \"ops/shared/kernel_set.h\"\nnamespace ingot::kernels {\n";
  for (const EntryPoint& entry : source.entry_points) {
    const std::string arguments = arguments_name(source, entry);
    text += is_specialist
                ? format("static_assert({}::signature == \"{}\");\n", arguments, signature(entry))
                : emit_arguments(arguments, entry);
    text += format("extern const KernelSet<{}> {};\n", arguments, entry.name);
  }
  return text + "}\n#endif\n";
}

std::string emit_definitions(const Source& source, const std::vector<CompiledVariant>& variants) {
  std::string text = format(
      "#include \"kernels/{}.h\"\n#pragma GCC diagnostic ignored \"-Woverlength-strings\"\n"
      "namespace ingot::kernels {{\n",
      source.path.stem().string());
  std::vector<std::string> tables(source.entry_points.size());
  for (size_t v = 0; v < variants.size(); ++v) {
    std::vector<std::string> constants;
    for (const Setting& setting : variants[v].settings) {
      if (std::isdigit(setting.value[0])) constants.push_back(setting.value);
    }
    text += format("constexpr std::array<int, {}> constants_{}{{{}}};\n", constants.size(), v,
                   fmt::join(constants, ", "));
    text += emit_bytes(format("cuda_{}", v), variants[v].cuda);
    for (size_t e = 0; e < tables.size(); ++e) {
      const EntryPoint& entry = source.entry_points[e];
      const CompiledEntry& compiled = variants[v].entries[e];
      const std::string id = format("{}_{}", v, e);
      text += emit_bytes("spirv_" + id, compiled.spirv) + emit_bytes("wgsl_" + id, compiled.wgsl);
      text += format("constexpr KernelParameter parameters_{}[] = {{{}}};\n", id,
                     emit_parameters(entry, compiled, variants[v].settings));
      tables[e] += format(
          "{{\"{0}\", parameters_{1}, constants_{2}, {3}, spirv_{1}, wgsl_{1}, "
          "cuda_{2}, {4}}},\n",
          entry.name, id, v, compiled.thread_count, variants[v].least_cuda_capability);
    }
  }
  for (size_t e = 0; e < tables.size(); ++e) {
    const EntryPoint& entry = source.entry_points[e];
    text += format("constexpr Kernel variants_{}[] = {{\n{}}};\n", e, tables[e]);
    text += format("const KernelSet<{}> {}{{variants_{}}};\n", arguments_name(source, entry),
                   entry.name, e);
  }
  return text + "}\n";
}

}  // namespace ingot::compiler
