#include "interrupt.h"

#include <atomic>
#include <csignal>

#include "os/console.h"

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

}  // namespace

void catch_interrupts() {
  std::signal(SIGINT, note_signal);
  std::signal(SIGTERM, note_signal);
  os::catch_hang_ups(note_hang_up);
}

void catch_broken_pipes() { os::catch_broken_pipes(note_hang_up); }

int caught_interrupt() { return caught_signal; }

}  // namespace ingot::cli
