#include "interrupt.h"

#include <atomic>
#include <csignal>

namespace ingot::cli {
namespace {

// A signal handler has nowhere else to leave word, and may run on any thread.
std::atomic<int> caught_signal = 0;
static_assert(std::atomic<int>::is_always_lock_free);

void note_signal(int number) {
  caught_signal = number;
  std::signal(number, SIG_DFL);
}

void note_hang_up(int number) { caught_signal = number; }

/// A signal that is ignored, as under nohup, stays so.
void catch_unless_ignored(int number) {
  if (std::signal(number, note_hang_up) == SIG_IGN) std::signal(number, SIG_IGN);
}

}  // namespace

void catch_interrupts() {
  std::signal(SIGINT, note_signal);
  std::signal(SIGTERM, note_signal);
  catch_unless_ignored(SIGHUP);
}

void catch_broken_pipes() { catch_unless_ignored(SIGPIPE); }

int caught_interrupt() { return caught_signal; }

}  // namespace ingot::cli
