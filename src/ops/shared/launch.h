#pragma once

#include <algorithm>
#include <functional>
#include <initializer_list>
#include <span>
#include <type_traits>

#include "device/cpu/cpu_backend.h"
#include "kernels/constants/grid.h"
#include "kernels/constants/pack.h"
#include "ops/shared/kernel_set.h"

// How ops queue kernels.

namespace ingot {

using slang::grid::group_size;
using slang::pack::pack_size;
static_assert(grid_width == slang::grid::grid_width);

constexpr int64_t divide_up(int64_t count, int64_t size) { return (count + size - 1) / size; }

/// Groups for a kernel that gives each thread one pack of a row.
constexpr int64_t groups_for_packs(int64_t row_count, int64_t width) {
  return divide_up(row_count * divide_up(width, pack_size), group_size);
}

/// Kernels count in 32 bits, which is enough within one binding.
constexpr uint32_t u32(int64_t value) { return static_cast<uint32_t>(value); }

inline Argument to_argument(const kernels::Input& input) {
  return {.kind = Argument::Kind::input, .binding = input};
}

inline Argument to_argument(const kernels::Output& output) {
  return {.kind = Argument::Kind::output, .binding = output};
}

template <typename Value>
Argument to_argument(const Value& value) {
  const auto bytes = std::as_bytes(std::span(&value, 1));
  return {.value = {bytes.begin(), bytes.end()}};
}

inline Argument to_argument(const kernels::Tiles& tiles) {
  return {Argument::Kind::tiles, to_argument(tiles.layout).value, tiles};
}

/// The variant with these constants whose buffers have the types of the launch's.
const Kernel& choose_variant(const Device& device, std::span<const Kernel> variants,
                             const Launch& launch, std::initializer_list<int> constants);

template <typename Arguments>
Launch launch_of(const kernels::KernelSet<Arguments>& kernel, const Arguments& arguments,
                 int64_t group_count) {
  Launch launch{.name = kernel.variants.front().entry_point, .group_count = group_count};
  launch.arguments = std::apply(
      [](const auto&... members) { return std::vector<Argument>{to_argument(members)...}; },
      arguments.tie());
  return launch;
}

/// Describes a launch of a kernel that the CPU has no use for.
template <typename Arguments>
Launch plan_on_gpu(const Device& device, const kernels::KernelSet<Arguments>& kernel,
                   const std::type_identity_t<Arguments>& arguments, int64_t group_count,
                   std::initializer_list<int> constants = {}) {
  Launch launch = launch_of(kernel, arguments, group_count);
  launch.kernel = &choose_variant(device, kernel.variants, launch, constants);
  return launch;
}

/// Describes a launch of a kernel, or on the CPU of its `run_on_host`.
template <typename Arguments>
Launch plan(const Device& device, const kernels::KernelSet<Arguments>& kernel,
            const std::type_identity_t<Arguments>& arguments, int64_t group_count,
            std::initializer_list<int> constants = {}) {
#ifndef __EMSCRIPTEN__  // The browser's build has no CPU kernels.
  if (device.info().is_host) {
    Launch launch = launch_of(kernel, arguments, group_count);
    launch.call = [arguments](Backend& backend) { run_on_host(arguments, host_threads(backend)); };
    return launch;
  }
#endif
  return plan_on_gpu(device, kernel, arguments, group_count, constants);
}

/// For a kernel that calls `wait_for_earlier`.
inline Launch starting_early(Launch launch) {
  launch.starts_early = true;
  return launch;
}

/// Whether in generation a row's result must not depend on the other rows, or on how many they are.
bool is_invariant(const Device& device);

/// A range along each axis of an op's work.
using Part = std::vector<Range>;

/// The elements in a range of chunks, for an axis that may be cut only between chunks.
constexpr Range elements_of(Range chunks, int64_t chunk_length, int64_t element_count) {
  return {chunks.begin * chunk_length, std::min(chunks.end * chunk_length, element_count)};
}

/// A chunk of this many f32 rows, which is at least 1, fits a binding with room to spare.
inline int64_t rows_per_binding(const Device& device, int64_t width) {
  const auto floats = static_cast<int64_t>(device.info().max_binding_bytes / sizeof(float));
  return std::max<int64_t>(1, floats / 2 / std::max<int64_t>(1, width));
}

/// Queues the work of `extents` as one launch if each of its buffers fits a binding, and it is not
/// too long for the device. Otherwise halves it, along whichever axis helps most, until that is so.
/// Parts are queued in ascending order.
void launch_in_parts(const Device& device, const Shape& extents,
                     const std::function<Launch(const Part&)>& plan_part);

/// Queues a launch that cannot be divided.
void launch_whole(const Device& device, const Launch& launch);

}  // namespace ingot
