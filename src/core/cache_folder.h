#pragma once

#include <filesystem>

namespace ingot {

/// Where to keep what is slow to find out and safe to lose. Empty for a user without a home.
std::filesystem::path cache_folder();

}  // namespace ingot
