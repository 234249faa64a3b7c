#include "ingot/examples.h"

#include "core/error.h"
#include "formats/text_file.h"
#include "train/data/record.h"
#include "train/data/records.h"

namespace ingot {

bool names_examples(const Path& path) { return names_json(path) || names_table(path); }

std::vector<Example> read_examples(const Path& path, const ExampleFormat& format) {
  std::vector<Example> examples;
  RecordNotes notes;
  const auto add = [&](std::string_view text, const std::string& place) {
    try {
      ReadRecord record = read_record(text, format);
      notes.add(record.notes, place);
      if (record.example) examples.push_back(*std::move(record.example));
    } catch (const Error& error) {
      fail("{}: {}", place, error.what());
    }
  };
  for_each_record(to_plain_text(read_file(path), path.string()), path, add);
  notes.print();
  return examples;
}

}  // namespace ingot
