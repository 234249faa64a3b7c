#include "ingot/examples.h"

#include "train/data/read_all.h"

namespace ingot {

bool names_examples(const Path& path) { return names_json(path) || names_table(path); }

std::vector<Example> read_examples(const Path& path, const ExampleFormat& format) {
  return read_all(path, format, read_example);
}

std::vector<Preference> read_preferences(const Path& path, const ExampleFormat& format) {
  return read_all(path, format, read_preference);
}

std::vector<Prompt> read_prompts(const Path& path, const ExampleFormat& format) {
  return read_all(path, format, read_prompt);
}

}  // namespace ingot
