#pragma once

#include <ctime>
#include <string>

// What a process is told of its user. All text is UTF-8.

namespace ingot::os {

/// `fallback` if it is unset or empty.
std::string variable(const std::string& name, const std::string& fallback = {});

/// Empty if the user has none.
std::string home_folder();

std::tm local_time(std::time_t time);

}  // namespace ingot::os
