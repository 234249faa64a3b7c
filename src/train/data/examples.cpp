#include "ingot/examples.h"

#include "core/error.h"
#include "formats/packed_file.h"
#include "formats/text_file.h"
#include "train/data/record.h"
#include "train/data/records.h"

namespace ingot {
namespace {

template <typename Value>
std::vector<Value> read_all(const Path& path, const ExampleFormat& format,
                            ReadRecord<Value> (*read)(std::string_view, const ExampleFormat&)) {
  std::vector<Value> values;
  RecordNotes notes;
  const auto add = [&](std::string_view text, const std::string& place) {
    try {
      ReadRecord<Value> record = read(text, format);
      notes.add(record.notes, place);
      if (record.value) values.push_back(*std::move(record.value));
    } catch (const Error& error) {
      fail("{}: {}", place, error.what());
    }
  };
  for_each_record(to_plain_text(read_unpacked(path), path.string()), path, format.columns, add);
  notes.print();
  return values;
}

}  // namespace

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
