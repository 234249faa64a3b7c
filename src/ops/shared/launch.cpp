#include "ops/shared/launch.h"

#include <algorithm>

#include "core/error.h"
#include "core/runtime.h"

namespace ingot {
namespace {

/// By how much the launch's buffers exceed what the device can bind.
size_t excess_bytes(const Device& device, const Launch& launch) {
  const size_t limit = device.info().max_binding_bytes;
  size_t excess = 0;
  for (const Argument& argument : launch.arguments) {
    const Binding& binding = argument.binding;
    excess +=
        std::max(binding.offset_bytes % binding_alignment + binding.size_bytes, limit) - limit;
  }
  return excess;
}

/// By how much its work exceeds what one launch may do.
size_t excess_work(const Device& device, const Launch& launch) {
  const int64_t limit = device.info().max_launch_work;
  return limit == 0 ? 0 : std::max(launch.work, limit) - limit;
}

std::pair<Part, Part> halve(const Part& part, size_t axis) {
  // Whole packs keep the second half's vector accesses aligned.
  const int64_t size = part[axis].size();
  const int64_t unit = size > 2 * pack_size ? pack_size : 1;
  std::pair halves{part, part};
  halves.first[axis].end = halves.second[axis].begin =
      part[axis].begin + divide_up(size, 2 * unit) * unit;
  return halves;
}

void launch_part(const Device& device, const Part& part,
                 const std::function<Launch(const Part&)>& plan_part) {
  Launch launch = plan_part(part);
  if (launch.group_count == 0) return;
  const bool fits = excess_bytes(device, launch) == 0;
  const auto excess_of = fits ? excess_work : excess_bytes;
  size_t least_excess = excess_of(device, launch);

  std::optional<size_t> best_axis;
  for (size_t axis = 0; axis < part.size() && least_excess > 0; ++axis) {
    if (part[axis].size() < 2) continue;
    const size_t excess = excess_of(device, plan_part(halve(part, axis).first));
    if (excess < least_excess) std::tie(least_excess, best_axis) = std::pair(excess, axis);
  }
  if (!best_axis && fits) return device.runtime().submit(std::move(launch));
  if (!best_axis) {
    fail("{}: its smallest piece of work is larger than the {} that {} can bind", launch.name,
         format_bytes(device.info().max_binding_bytes), device.name());
  }
  const auto [first, second] = halve(part, *best_axis);
  launch_part(device, first, plan_part);
  launch_part(device, second, plan_part);
}

}  // namespace

const Kernel& choose_variant(const Device& device, std::span<const Kernel> variants,
                             const Launch& launch, std::initializer_list<int> constants) {
  const auto accepts = [](const KernelParameter& parameter, const Argument& argument) {
    return !argument.binding.present() || parameter.dtype == argument.binding.dtype;
  };
  for (const Kernel& kernel : variants) {
    if (std::ranges::equal(kernel.constants, constants) &&
        std::ranges::equal(kernel.parameters, launch.arguments, accepts)) {
      return kernel;
    }
  }
  std::string types;
  for (const Argument& argument : launch.arguments) {
    if (argument.binding.present()) (types += ' ') += to_string(argument.binding.dtype);
  }
  fail("{}: {} has no kernel for the types{}", launch.name, device.name(), types);
}

bool is_invariant(const Device& device) { return device.runtime().options().deterministic; }

void launch_in_parts(const Device& device, const Shape& extents,
                     const std::function<Launch(const Part&)>& plan_part) {
  Part whole;
  for (const int64_t extent : extents) whole.push_back({0, extent});
  launch_part(device, whole, plan_part);
}

void launch_whole(const Device& device, const Launch& launch) {
  launch_in_parts(device, {}, [&](const Part&) { return launch; });
}

}  // namespace ingot
