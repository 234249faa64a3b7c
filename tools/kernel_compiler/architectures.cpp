#include "architectures.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <set>

namespace ingot::compiler {
namespace {

struct Target {
  const char* name;
  int least_capability;
  int ptx;  ///< 0 for none.
};

// Turing's code is slower on later GPUs, so it is never the PTX.
constexpr std::array cuda_targets{Target{"cuda", 75, 80}, Target{"cuda80", 80, 80},
                                  Target{"cuda89", 89, 89}, Target{"cuda90", 90, 90},
                                  Target{"hopper", 90, 0}};

}  // namespace

int Architectures::least_capability() const {
  for (const Target& target : cuda_targets) {
    if (std::ranges::count(targets, target.name) > 0) return target.least_capability;
  }
  return 0;
}

// Machine code is assembled from the PTX that the driver would otherwise compile, so both behave
// alike, and nvcc's front end runs once for all of them.
Command Architectures::nvcc_options() const {
  if (std::ranges::count(targets, "hopper") > 0) return {"-gencode=arch=compute_90a,code=sm_90a"};
  std::set<int> ptx;
  for (const Target& target : cuda_targets) {
    if (std::ranges::count(targets, target.name) > 0) ptx.insert(target.ptx);
  }
  Command options;
  for (const int capability : ptx)
    options.push_back(fmt::format("-gencode=arch=compute_{0},code=compute_{0}", capability));
  for (const int capability : machine_codes) {
    if (ptx.empty() || capability < least_capability()) continue;
    const int source = capability < *ptx.begin() ? capability : *--ptx.upper_bound(capability);
    options.push_back(fmt::format("-gencode=arch=compute_{},code=sm_{}", source, capability));
  }
  return options;
}

}  // namespace ingot::compiler
