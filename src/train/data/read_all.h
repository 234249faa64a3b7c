#pragma once

#include "core/error.h"
#include "formats/packed_file.h"
#include "formats/text_file.h"
#include "train/data/record.h"
#include "train/data/records.h"

namespace ingot {

/// The values that `read(text, format)` gives for a file's records. An error names the record.
template <typename Read>
auto read_all(const Path& path, ExampleFormat format, const Read& read) {
  format.folder = path.parent_path();
  std::vector<typename decltype(read("", format).value)::value_type> values;
  RecordNotes notes;
  const auto add = [&](std::string_view text, const std::string& place) {
    try {
      auto record = read(text, format);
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

}  // namespace ingot
