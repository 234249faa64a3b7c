#pragma once

#include <io.h>
#include <windows.h>

#include <bit>
#include <cstdio>
#include <filesystem>
#include <memory>
#include <string>
#include <string_view>
#include <system_error>

namespace ingot::os {

/// Throws the thread's last error, unless the call succeeded.
inline void check(bool succeeded) {
  if (!succeeded) throw std::system_error(static_cast<int>(GetLastError()), std::system_category());
}

using OwnedHandle = std::unique_ptr<void, decltype(&CloseHandle)>;

inline OwnedHandle own(HANDLE handle) {
  check(handle != nullptr && handle != INVALID_HANDLE_VALUE);
  return {handle, CloseHandle};
}

inline HANDLE handle_of(std::FILE* stream) {
  return std::bit_cast<HANDLE>(_get_osfhandle(_fileno(stream)));
}

// GCC's library takes a path's narrow form to be UTF-8, whatever the code page.
inline std::wstring to_wide(std::string_view text) { return std::filesystem::path(text).wstring(); }
inline std::string to_narrow(std::wstring_view text) {
  return std::filesystem::path(text).string();
}

}  // namespace ingot::os
