#pragma once

namespace ingot::cli {

/// From now on, the first SIGINT or SIGTERM only sets a flag. A second one ends the program.
void catch_interrupts();

/// The signal that was caught, or 0.
int caught_interrupt();

}  // namespace ingot::cli
