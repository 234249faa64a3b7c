#include "train/data/data_kind.h"

#include "core/terminal.h"
#include "formats/packed_file.h"
#include "formats/text_file.h"
#include "train/data/record.h"
#include "train/data/records.h"

namespace ingot {
namespace {

// A first record that is longer than this is not recognised.
constexpr size_t head_bytes = size_t{16} << 20;

bool starts_with_record(const Path& path, const Columns& columns) {
  const std::string bytes = read_unpacked(path, head_bytes);
  std::optional<bool> answer;
  try {
    const std::string head = to_plain_text(bytes, path.string());
    if (names_table(path)) return is_table_of_records(head, columns);
    for_each_record(head, path, columns, [&](std::string_view record, const std::string&) {
      if (!answer) answer = is_record(record, columns);
    });
  } catch (const Error&) {
    // The head may end within a later record.
    return answer.value_or(false);
  }
  return answer.value_or(false);
}

}  // namespace

DataKind kind_of_data(const Path& path, const Columns& columns, bool found) {
  if (!found && names_token_files(path)) return DataKind::token_files;
  if (!names_examples(path)) return DataKind::text;
  if ((!found && (names_json(path) || !columns.empty())) || starts_with_record(path, columns))
    return DataKind::examples;
  if (!found) {
    warn(
        R"({} has no column "text" or "messages", nor "prompt" and "completion", so it is read as one text. To take its rows as examples, name them, as in --columns prompt=NAME,completion=NAME.)",
        path.string());
  }
  return DataKind::text;
}

}  // namespace ingot
