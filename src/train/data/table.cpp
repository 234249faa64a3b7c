#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "core/error.h"
#include "core/terminal.h"
#include "formats/ascii.h"
#include "text/utf8.h"
#include "text/words.h"
#include "train/data/record.h"
#include "train/data/records.h"

namespace ingot {
namespace {

// A spreadsheet may have a title, notes or a `sep=` line above its header.
constexpr int64_t max_lines_above = 16;
constexpr size_t max_header_bytes = size_t{64} << 10;

struct Dialect {
  char separator = ',';
  char line_end = '\n';
  bool has_spaces = false;  ///< One follows each separator.
};

struct Header {
  Dialect dialect;
  std::vector<std::string> columns;
  int64_t line = 0;
  std::string_view above;
  std::string_view below;
};

/// Takes a field that starts with a quote, within which two quotes stand for one.
std::string take_quoted(std::string_view& rest, const std::string& place) {
  std::string field;
  for (bool is_first = true; rest.starts_with('"'); is_first = false) {
    const size_t end = rest.find('"', 1);
    if (end == std::string_view::npos) fail("{}: a quote is not closed", place);
    field += is_first ? rest.substr(1, end - 1) : rest.substr(0, end);
    rest.remove_prefix(end + 1);
  }
  return field;
}

std::vector<std::string> take_row(std::string_view& rest, Dialect dialect,
                                  const std::string& place) {
  const std::string stops{dialect.separator, dialect.line_end};
  std::vector<std::string> fields;
  for (bool has_more = true; has_more;) {
    const std::string quoted = take_quoted(rest, place);
    const size_t end = std::min(rest.find_first_of(stops), rest.size());
    if (!quoted.empty() && end > 0) fail("{}: more follows a quoted field", place);
    require_utf8(fields.emplace_back(quoted + std::string(rest.substr(0, end))),
                 place + ": a field");
    has_more = end < rest.size() && rest[end] == dialect.separator;
    rest.remove_prefix(std::min(end + 1, rest.size()));
    if (has_more && dialect.has_spaces && rest.starts_with(' ')) rest.remove_prefix(1);
  }
  return fields;
}

std::string to_record(const std::vector<std::string>& columns,
                      const std::vector<std::string>& fields) {
  nlohmann::json record = nlohmann::json::object();
  for (size_t i = 0; i < columns.size(); ++i)
    record[columns[i]] = i < fields.size() ? fields[i] : "";
  return record.dump();
}

/// The first line whose columns, as an empty record, are suitable.
std::optional<Header> find_header(std::string_view contents,
                                  const std::function<bool(std::string_view)>& is_suitable) {
  const char line_end =
      contents.substr(0, max_header_bytes).find('\n') == std::string_view::npos ? '\r' : '\n';
  std::string_view rest = contents;
  for (int64_t line = 1; line <= max_lines_above && !rest.empty(); ++line) {
    const std::string_view text = rest.substr(0, rest.find(line_end));
    const size_t found = text.find_first_of(",;\t");
    Header header{
        {.line_end = line_end}, {}, line, contents.substr(0, contents.size() - rest.size())};
    if (found != std::string_view::npos)
      header.dialect = {text[found], line_end, text.substr(found + 1).starts_with(' ')};
    header.below = rest = rest.substr(std::min(text.size() + 1, rest.size()));
    if (text.size() > max_header_bytes) continue;
    try {
      std::string_view row = text;
      for (const std::string& field : take_row(row, header.dialect, ""))
        header.columns.push_back(lower_case(std::string(trim(field))));
    } catch (const Error&) {
      continue;
    }
    if (is_suitable(to_record(header.columns, {}))) return header;
  }
  return std::nullopt;
}

std::optional<Header> find_record_header(std::string_view contents, const Columns& columns) {
  return find_header(contents, [&](std::string_view record) { return is_record(record, columns); });
}

Header require_header(std::string_view contents, const std::string& name, const Columns& columns) {
  std::optional<Header> header = find_record_header(contents, columns);
  if (!header) {
    header = find_header(contents, [](std::string_view record) {
      return record != R"({"":""})" && record.find(R"("sep=)") == std::string_view::npos;
    });
  }
  if (!header) fail("{} has no line that names its columns", name);
  for (const std::string& column : header->columns) {
    if (!column.empty() && std::ranges::count(header->columns, column) > 1)
      fail("{} has two columns named {:.80?}. Rename one.", name, column);
  }
  return *header;
}

}  // namespace

bool is_table_of_records(std::string_view contents, const Columns& columns) {
  return find_record_header(contents, columns).has_value();
}

void for_each_row(std::string_view contents, const std::string& name, const Columns& columns,
                  const UseRecord& use) {
  const Header header = require_header(contents, name, columns);
  if (const std::string_view above = trim(header.above);
      !above.empty() && !(above.starts_with("sep=") && above.size() == 5)) {
    warn("{}: the header is line {}, and what is above it is skipped", name, header.line);
  }
  const Dialect dialect = header.dialect;
  std::string_view rest = header.below;
  for (int64_t line = header.line + 1; !rest.empty();) {
    const std::string place = fmt::format("{}:{}", name, line);
    const std::string_view before = rest;
    const std::vector<std::string> fields = take_row(rest, dialect, place);
    line += std::ranges::count(before.substr(0, before.size() - rest.size()), dialect.line_end);
    if (std::ranges::all_of(fields, [](const std::string& it) { return trim(it).empty(); }))
      continue;
    if (fields.size() > header.columns.size()) {
      fail(
          "{}: the row has {} fields and the header {}. Put quotes around a field that has a {:?}.",
          place, fields.size(), header.columns.size(), dialect.separator);
    }
    use(to_record(header.columns, fields), place);
  }
}

}  // namespace ingot
