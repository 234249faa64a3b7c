#include "formats/gguf_names.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <charconv>
#include <set>
#include <tuple>

#include "formats/ascii.h"
#include "formats/file.h"

namespace ingot {
namespace {

constexpr std::string_view extension = ".gguf";

// Four bits lose little and fit most devices. More bits are the next best, and fewer lose much.
constexpr auto types_by_preference = std::to_array<std::string_view>(
    {"q4_k_m", "q4_k", "q4",  "iq4",  "mxfp4", "q5_k_m", "q5",  "q6",  "q8",  "q3_k_m", "q3",
     "iq3",    "bf16", "f16", "fp16", "f32",   "q2",     "iq2", "tq2", "iq1", "tq1"});

/// Whether `word` stands at `start`, with no letter or digit on either side.
bool is_word_at(std::string_view text, std::string_view word, size_t start) {
  const auto continues = [&](size_t at) {
    return at < text.size() && std::isalnum(static_cast<unsigned char>(text[at])) != 0;
  };
  return text.substr(start).starts_with(word) && (start == 0 || !continues(start - 1)) &&
         !continues(start + word.size());
}

bool has_word(std::string_view text, std::string_view word) {
  for (size_t start = 0; start < text.size(); ++start) {
    if (is_word_at(text, word, start)) return true;
  }
  return false;
}

/// In lower case, without the extension or a part's numbers.
std::string stem_of(const std::string& file) {
  const auto part = GgufPartName::parse(file);
  return lower_case(part ? part->stem : file.substr(0, file.size() - extension.size()));
}

bool is_model(const std::string& file) {
  const std::string name = lower_case(Path(file).filename().string());
  // A model that was made with an importance matrix may say so, but then gives its type as well.
  const bool is_matrix = name.find("imatrix") != std::string::npos &&
                         preference_for(name) == types_by_preference.size();
  return name.ends_with(extension) && !is_matrix &&
         lower_case(file).find("mmproj") == std::string::npos;
}

}  // namespace

std::optional<GgufPartName> GgufPartName::parse(std::string_view file) {
  constexpr std::string_view form = "-00001-of-00003.gguf";
  constexpr size_t digit_count = 5;
  if (file.size() < form.size()) return std::nullopt;
  GgufPartName name{.stem = std::string(file.substr(0, file.size() - form.size()))};
  const auto read = [&](std::string_view example, int& value) {
    const char* digits = &file[name.stem.size() + form.find(example)];
    std::from_chars(digits, digits + digit_count, value);
  };
  read("00001", name.number);
  read("00003", name.count);
  const bool is_valid =
      name.number >= 1 && name.number <= name.count && name.with_number(name.number) == file;
  return is_valid ? std::optional(name) : std::nullopt;
}

std::string GgufPartName::with_number(int other) const {
  return fmt::format("{}-{:05}-of-{:05}{}", stem, other, count, extension);
}

std::vector<std::string> parts_of(const std::string& file) {
  const auto name = GgufPartName::parse(file);
  if (!name) return {file};
  std::vector<std::string> parts;
  for (int number = 1; number <= name->count; ++number) parts.push_back(name->with_number(number));
  return parts;
}

std::vector<std::string> gguf_models(const std::vector<std::string>& files) {
  std::set<std::string> distinct;
  for (const std::string& file : files) {
    const auto part = GgufPartName::parse(file);
    if (is_model(file)) distinct.insert(part ? part->with_number(1) : file);
  }
  std::vector<std::string> models(distinct.begin(), distinct.end());
  std::ranges::sort(models, {}, [](const std::string& file) {
    return std::tuple(std::ranges::count(file, '/'), stem_of(file).size(), file);
  });
  return models;
}

bool has_tag(const std::string& file, const std::string& tag) {
  const std::string word = lower_case(tag);
  const Path stem = stem_of(file);
  return std::ranges::any_of(stem, [&](const Path& component) {
    const std::string name = component.string();
    return name.size() >= word.size() && is_word_at(name, word, name.size() - word.size());
  });
}

size_t preference_for(const std::string& file) {
  const std::string name = lower_case(file);
  const auto is_named = [&](std::string_view type) { return has_word(name, type); };
  return std::ranges::find_if(types_by_preference, is_named) - types_by_preference.begin();
}

}  // namespace ingot
