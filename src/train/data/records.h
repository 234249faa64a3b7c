#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "formats/file.h"
#include "ingot/examples.h"

namespace ingot {

/// Takes a record's text, which is not yet known to be valid JSON, and its place as "NAME:LINE".
using UseRecord = std::function<void(std::string_view text, const std::string& place)>;

/// Whether the file's name, in any case, is that of records which are JSON once they are unpacked;
/// or that of a table.
bool names_json(const Path& path);
bool names_table(const Path& path);

/// For the plain form of JSON Lines, a JSON array or a table, whichever `path` names.
void for_each_record(std::string_view contents, const Path& path, const Columns& columns,
                     const UseRecord& use);

/// Whether one of its first lines names the columns of a record.
bool is_table_of_records(std::string_view contents, const Columns& columns);

/// CSV with a header, between commas, semicolons or tabs. A row becomes an object of strings. The
/// header is the first line that names the columns of a record, or else the very first.
void for_each_row(std::string_view contents, const std::string& name, const Columns& columns,
                  const UseRecord& use);

}  // namespace ingot
