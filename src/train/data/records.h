#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "formats/file.h"

namespace ingot {

/// Takes a record's text, which is not yet known to be valid JSON, and its place as "NAME:LINE".
using UseRecord = std::function<void(std::string_view text, const std::string& place)>;

/// Whether the file's name is that of JSON or JSON Lines, in any case; or that of a table.
bool names_json(const Path& path);
bool names_table(const Path& path);

/// For the plain form of JSON Lines, a JSON array or a table, whichever `path` names.
void for_each_record(std::string_view contents, const Path& path, const UseRecord& use);

/// Whether one of its first lines names the columns of a record.
bool is_table_of_records(std::string_view contents);

/// CSV with a header, between commas, semicolons or tabs. A row becomes an object of strings.
void for_each_row(std::string_view contents, const std::string& name, const UseRecord& use);

}  // namespace ingot
