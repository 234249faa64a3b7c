#include "train/data/records.h"

#include <fmt/format.h>

#include <algorithm>

#include "core/error.h"
#include "formats/packed_file.h"

namespace ingot {
namespace {

constexpr int max_depth = 64;
constexpr size_t max_record_bytes = size_t{16} << 20;

class Cursor {
 public:
  Cursor(std::string_view contents, const std::string& name) : rest_(contents), name_(name) {}

  std::string place() const { return fmt::format("{}:{}", name_, line_); }

  /// Whether anything but white space is left.
  bool skip_space() {
    take(rest_.find_first_not_of(" \t\r\n"));
    return !rest_.empty();
  }

  bool skip(char mark) { return skip_space() && rest_.front() == mark && !take(1).empty(); }

  /// Up to the end of the line or, in an array, to the next comma or bracket at its level.
  std::string_view take_record(bool in_array) {
    int depth = 0;
    bool in_string = false;
    size_t size = 0;
    for (; size < rest_.size() && (in_array || rest_[size] != '\n'); ++size) {
      const char mark = rest_[size];
      if (in_string) {
        if (mark == '\\') ++size;
        in_string = mark != '"';
        continue;
      }
      if (in_array && depth == 0 && (mark == ',' || mark == ']')) break;
      in_string = mark == '"';
      if (mark == '{' || mark == '[') ++depth;
      if (mark == '}' || mark == ']') --depth;
      if (depth > max_depth) fail("{}: the record is nested over {} deep", place(), max_depth);
    }
    if (size > max_record_bytes) {
      fail("{}: the record is over {}", place(), format_bytes(max_record_bytes));
    }
    return take(size);
  }

 private:
  std::string_view take(size_t size) {
    const std::string_view taken = rest_.substr(0, size);
    rest_.remove_prefix(taken.size());
    line_ += std::ranges::count(taken, '\n');
    return taken;
  }

  std::string_view rest_;
  const std::string& name_;
  int64_t line_ = 1;
};

}  // namespace

bool names_json(const Path& path) {
  const std::string extension = inner_extension(path);
  return extension == ".jsonl" || extension == ".ndjson" || extension == ".json" ||
         extension == ".parquet";
}

bool names_table(const Path& path) {
  const std::string extension = inner_extension(path);
  return extension == ".csv" || extension == ".tsv";
}

void for_each_record(std::string_view contents, const Path& path, const Columns& columns,
                     const UseRecord& use) {
  const std::string name = path.string();
  if (names_table(path)) return for_each_row(contents, name, columns, use);
  Cursor cursor(contents, name);
  const auto use_next = [&](bool in_array) {
    const std::string place = cursor.place();
    use(cursor.take_record(in_array), place);
  };
  if (!cursor.skip('[')) {
    while (cursor.skip_space()) use_next(false);
    return;
  }
  for (bool is_first = true; !cursor.skip(']'); is_first = false) {
    if ((!is_first && !cursor.skip(',')) || !cursor.skip_space()) {
      fail("{}: the array of records is not closed", cursor.place());
    }
    use_next(true);
  }
  if (cursor.skip_space()) {
    fail("{}: more follows the array of records. In JSON Lines, each record is an object.",
         cursor.place());
  }
}

}  // namespace ingot
