// Usage: oracle_pipelines SYMBOL...
// Has the first Vulkan driver compile every variant of these sets of kernels, and runs none. It
// prints each one's name beforehand, so that a crash shows which it was.

#include "device/vulkan/pipelines.h"

#include <dlfcn.h>

#include <iostream>

#include "ops/shared/kernel_set.h"

int main(int argc, char** argv) {
  using namespace ingot;
  const vulkan::Context context(0);
  vulkan::Pipelines pipelines(context, nullptr);
  std::cout << context.info.hardware << '\n' << std::unitbuf;
  for (const char* symbol : std::span(argv, argc).subspan(1)) {
    for (const Kernel& kernel :
         static_cast<const kernels::KernelSet<void>*>(dlsym(RTLD_DEFAULT, symbol))->variants) {
      const bool needs_matrices =
          kernel.spirv.find("SPV_KHR_cooperative_matrix") != std::string_view::npos;
      if (kernel.spirv.empty() || needs_matrices) continue;
      std::cout << kernel.entry_point << '\n';
      pipelines.pipeline_of(kernel);
    }
  }
}
