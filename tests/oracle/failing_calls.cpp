// Preloaded into the program, this fails one of the calls that change files.
// FAULT is "NUMBER ERRNO MODE": the call of that number fails `once`, it and all `later` ones fail,
// or it is a `crash`. The file that FAULT_MARK names is made when the fault is reached.

#include <dlfcn.h>
#include <fcntl.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <sstream>
#include <string>

namespace {

bool fails() {
  static std::atomic<int> count = 0;
  int number = 0;
  int error = 0;
  std::string mode;
  std::istringstream(std::getenv("FAULT")) >> number >> error >> mode;
  const int own = count++;
  if (own < number || (own > number && mode != "later")) return false;
  ::close(::creat(std::getenv("FAULT_MARK"), 0600));
  if (mode == "crash") std::_Exit(9);
  errno = error;
  return true;
}

template <typename Function, typename... Arguments>
auto pass_on(const char* name, Arguments... arguments) {
  return reinterpret_cast<Function*>(::dlsym(RTLD_NEXT, name))(arguments...);
}

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): the C library's are reserved.
extern "C" {

ssize_t write(int descriptor, const void* bytes, size_t size) {
  return descriptor > STDERR_FILENO && fails()
             ? -1
             : pass_on<decltype(write)>("write", descriptor, bytes, size);
}

int fsync(int descriptor) { return fails() ? -1 : pass_on<decltype(fsync)>("fsync", descriptor); }

int rename(const char* from, const char* to) noexcept {
  return fails() ? -1 : pass_on<decltype(rename)>("rename", from, to);
}

int link(const char* from, const char* to) noexcept {
  return fails() ? -1 : pass_on<decltype(link)>("link", from, to);
}
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
