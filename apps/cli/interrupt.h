#pragma once

namespace ingot::cli {

/// From now on, the first SIGINT or SIGTERM only sets a flag. A second one ends the program.
/// SIGHUP, which often comes twice, always only sets it.
void catch_interrupts();
/// The same for SIGPIPE, which comes when the reader of stderr has gone.
void catch_broken_pipes();

/// The signal that was caught, or 0.
int caught_interrupt();

}  // namespace ingot::cli
