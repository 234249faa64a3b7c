#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "core/error.h"
#include "formats/ascii.h"
#include "text/utf8.h"
#include "text/words.h"
#include "train/data/records.h"

namespace ingot {
namespace {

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

std::vector<std::string> take_row(std::string_view& rest, char separator,
                                  const std::string& place) {
  const std::string stops{separator, '\n'};
  std::vector<std::string> fields;
  for (bool has_more = true; has_more;) {
    const std::string quoted = take_quoted(rest, place);
    const size_t end = std::min(rest.find_first_of(stops), rest.size());
    if (!quoted.empty() && end > 0) fail("{}: more follows a quoted field", place);
    require_utf8(fields.emplace_back(quoted + std::string(rest.substr(0, end))),
                 place + ": a field");
    has_more = end < rest.size() && rest[end] == separator;
    rest.remove_prefix(std::min(end + 1, rest.size()));
  }
  return fields;
}

}  // namespace

void for_each_row(std::string_view contents, const std::string& name, const UseRecord& use) {
  const std::string_view header = trim_start(contents).substr(0, trim_start(contents).find('\n'));
  const size_t found = header.find_first_of(",;\t");
  const bool has_tabs = lower_case(name).ends_with(".tsv");
  const char separator = has_tabs ? '\t' : found == std::string_view::npos ? ',' : header[found];

  std::vector<std::string> columns;
  for (int64_t line = 1; !contents.empty();) {
    const std::string place = fmt::format("{}:{}", name, line);
    const std::string_view before = contents;
    const std::vector<std::string> fields = take_row(contents, separator, place);
    line += std::ranges::count(before.substr(0, before.size() - contents.size()), '\n');
    if (std::ranges::all_of(fields, [](const std::string& it) { return trim(it).empty(); }))
      continue;
    if (columns.empty()) {
      for (const std::string& field : fields)
        columns.push_back(lower_case(std::string(trim(field))));
      continue;
    }
    if (fields.size() > columns.size()) {
      fail(
          "{}: the row has {} fields and the header {}. Put quotes around a field that has a {:?}.",
          place, fields.size(), columns.size(), separator);
    }
    nlohmann::json record = nlohmann::json::object();
    for (size_t i = 0; i < columns.size(); ++i)
      record[columns[i]] = i < fields.size() ? fields[i] : "";
    use(record.dump(), place);
  }
}

}  // namespace ingot
