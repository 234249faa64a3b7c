#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

// What the names of GGUF files say. A name may have folders in front.

namespace ingot {

/// "STEM-00002-of-00003.gguf", taken apart.
struct GgufPartName {
  std::string stem;
  int number = 1;  ///< From 1 to `count`.
  int count = 1;

  static std::optional<GgufPartName> parse(std::string_view file);
  std::string with_number(int other) const;
};

/// All the parts of the split file that this is a part of, or else the file alone.
std::vector<std::string> parts_of(const std::string& file);

/// The models among some files, with a split one under the name of its first part. Vision
/// projectors and importance matrices are GGUF files too, but no models.
///
/// Those outside subfolders come first, and then the shortest names: of "model-Q6_K.gguf" and
/// "model-UD-Q6_K.gguf", the plain one is meant.
std::vector<std::string> gguf_models(const std::vector<std::string>& files);

/// Whether the name of a model's file or of its folder ends in a tag such as "Q4_K_M".
bool has_tag(const std::string& file, const std::string& tag);

/// Lowest for the type that suits someone who names none.
size_t preference_for(const std::string& file);

}  // namespace ingot
