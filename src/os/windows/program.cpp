#include "os/program.h"

#include "os/windows/system.h"

namespace ingot::os {

// No file is marked so, and one that cannot run fails to start.
bool can_run(const std::filesystem::path& /*program*/) { return true; }

Ending run_program(const std::filesystem::path& program, std::FILE* input, std::FILE* output) {
  STARTUPINFOW start{.cb = sizeof start,
                     .dwFlags = STARTF_USESTDHANDLES,
                     .hStdInput = handle_of(input),
                     .hStdOutput = handle_of(output),
                     .hStdError = handle_of(stderr)};
  for (HANDLE passed : {start.hStdInput, start.hStdOutput})
    check(SetHandleInformation(passed, HANDLE_FLAG_INHERIT, HANDLE_FLAG_INHERIT));
  std::wstring line = L'"' + program.native() + L'"';
  PROCESS_INFORMATION child{};
  check(CreateProcessW(nullptr, line.data(), nullptr, nullptr, TRUE, CREATE_NEW_PROCESS_GROUP,
                       nullptr, nullptr, &start, &child));
  const OwnedHandle thread = own(child.hThread);
  const OwnedHandle process = own(child.hProcess);
  WaitForSingleObject(process.get(), INFINITE);
  DWORD status = 0;
  check(GetExitCodeProcess(process.get(), &status));
  return {.status = static_cast<int>(status)};
}

}  // namespace ingot::os
