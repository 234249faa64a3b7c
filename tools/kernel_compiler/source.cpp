#include "source.h"

#include <algorithm>
#include <regex>
#include <stdexcept>

#include "files.h"
#include "ingot/dtype.h"

namespace ingot::compiler {
namespace {

std::vector<Variant> expand(const std::vector<std::string>& axes) {
  std::vector<Variant> variants{{}};
  for (const std::string& axis : axes) {
    std::vector<std::string> words = split(axis, "=|");
    if (std::erase(words, "quantized") > 0) {
      for (const DTypeInfo& type : dtype_table) {
        if (type.kind == DTypeInfo::Kind::quantized) words.emplace_back(type.name);
      }
    }
    std::vector<Variant> longer;
    for (const Variant& variant : variants) {
      for (size_t i = 1; i < words.size(); ++i) {
        longer.push_back(variant);
        longer.back().push_back({words[0], words[i]});
      }
    }
    variants = std::move(longer);
  }
  return variants;
}

void parse_directives(Source& source) {
  std::vector<std::string> targets{"spirv", "wgsl", "cuda"};
  if (source.is_cuda()) targets = {"cuda80"};
  for (const std::string& line : split(source.text, "\n")) {
    const std::vector<std::string> words = split(line, " ");
    if (words.size() < 3 || words[0] != "//") continue;
    const std::vector<std::string> values(words.begin() + 2, words.end());
    if (words[1] == "targets:") targets = values;
    if (words[1] == "specializes:") source.specializes = values[0];
    if (words[1] == "includes:") source.includes = values[0];
    if (words[1] == "variants:") {
      for (Variant& variant : expand(values)) source.variants.push_back(std::move(variant));
      source.targets.resize(source.variants.size(), targets);
    }
  }
  if (source.variants.empty()) source.variants.emplace_back();
  source.targets.resize(source.variants.size(), targets);
}

/// Either mistake would build without a word, and the second gives wrong results.
void check_directives(const Source& source) {
  static const std::regex reflowed(R"(// .+ (targets|variants|specializes|includes|groups): )");
  for (const std::string& line : split(source.text, "\n")) {
    if (line.starts_with("//") && std::regex_search(line, reflowed))
      throw std::runtime_error("a directive needs a line of its own: " + line);
  }
  if (source.text.find("let_next_start(") == std::string::npos &&
      source.text.find("wait_for_earlier(") == std::string::npos)
    return;
  for (const std::vector<std::string>& targets : source.targets) {
    const bool has_cuda =
        std::ranges::any_of(targets, [](const std::string& it) { return it.starts_with("cuda"); });
    if (has_cuda && std::ranges::count(targets, "cuda90") == 0)
      throw std::runtime_error(
          "a kernel that starts early needs the target cuda90, or it cannot wait");
  }
}

/// Reads `void name(parameters)` at or after `position`.
EntryPoint parse_entry_point(const std::string& text, size_t position) {
  const size_t name = text.find("void ", position) + 5;
  const size_t open = text.find('(', name);
  EntryPoint entry{text.substr(name, open - name)};
  for (const std::string& piece :
       split(text.substr(open + 1, text.find(')', open) - open - 1), ",")) {
    if (piece.find("SV_") != std::string::npos) continue;
    std::vector<std::string> words = split(piece, " \n<>");
    for (const char* qualifier : {"uniform", "const", "__grid_constant__"})
      std::erase(words, qualifier);
    if (words.front() == "Ordered") words.front() = "Input";  // See cooperative.slang.
    entry.parameters.push_back({words.front(), words.size() == 3 ? words[1] : "", words.back()});
  }
  return entry;
}

}  // namespace

Source parse_source(const std::filesystem::path& path) {
  Source source{.path = path, .text = read_file(path)};
  parse_directives(source);
  const std::string marker = source.is_cuda() ? "__global__" : "[shader(\"compute\")]";
  for (size_t at = 0; (at = source.text.find(marker, at)) != std::string::npos; ++at) {
    source.entry_points.push_back(parse_entry_point(source.text, at));
    constexpr std::string_view directive = "// groups: ";
    const size_t line = source.text.rfind('\n', at - 2) + 1;
    if (source.text.compare(line, directive.size(), directive) == 0) {
      source.entry_points.back().resident_groups =
          source.text.substr(line + directive.size(), at - 1 - line - directive.size());
    }
  }
  if (!source.entry_points.empty()) check_directives(source);
  return source;
}

}  // namespace ingot::compiler
