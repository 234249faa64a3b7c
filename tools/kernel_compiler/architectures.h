#pragma once

#include <string>
#include <vector>

#include "runner.h"

namespace ingot::compiler {

/// Which NVIDIA GPUs a variant gets code for. A capability of 90 stands for 9.0.
struct Architectures {
  std::vector<std::string> targets;  ///< The variant's, as in source.h.
  std::vector<int> machine_codes;    ///< The capabilities that get machine code beside the PTX.

  /// The oldest capability that the targets allow, or 0 if none is for CUDA.
  int least_capability() const;
  Command nvcc_options() const;
};

}  // namespace ingot::compiler
