#include "ops/shared/row_strategy.h"

#include "core/pool.h"

namespace ingot {
namespace {

constexpr int element_packs = 2;
// What a thread can hold without leaving room for too few others.
constexpr int64_t held_bytes = 128;
// A team needs a thread for each loose element, of which a 16-bit row has up to 14.
constexpr int64_t least_ragged_team = 16;

// Smaller teams would scatter a subgroup's reads over too many rows.
constexpr int64_t least_team = 4;
// Starting and joining a cluster costs more than reading some of a row again from the second-level
// cache, so its groups take a few stretches each. With more, rows in flight outgrow that cache.
constexpr double cluster_stretches = 2.5;
// A kernel that only reduces loses nothing by taking a row in stretches, and reduces less often.
constexpr int64_t reducing_stretches = 4;
constexpr int64_t least_reducing_team = 2;

int64_t vector_size(const View& matrix) { return 16 / static_cast<int64_t>(size_of(matrix.dtype)); }

int64_t threads_for(int64_t width, int packs) {
  return std::bit_ceil(u32(divide_up(width, packs * pack_size)));
}

/// Whether the same row of every matrix is equally far from alignment.
bool are_in_phase(std::initializer_list<View> matrices) {
  const View& first = *matrices.begin();
  return std::ranges::all_of(matrices, [&](const View& other) {
    if (!other.present()) return true;
    const int64_t drift = first.shape[0] > 1 ? other.strides[0] - first.strides[0] : 0;
    return ((other.offset - first.offset) | drift) % vector_size(first) == 0;
  });
}

}  // namespace

const char* to_string(RowStrategy strategy) {
  constexpr std::array names{"subgroup", "group", "cluster", "online", "split"};
  return names[static_cast<size_t>(strategy)];
}

bool has_aligned_rows(std::initializer_list<View> matrices) {
  return std::ranges::all_of(matrices, [](const View& matrix) {
    if (!matrix.present()) return true;
    const int64_t stride = matrix.rank() > 1 && matrix.shape[0] > 1 ? matrix.strides[0] : 0;
    return (matrix.offset | stride | matrix.shape.back()) % vector_size(matrix) == 0;
  });
}

RowPlan plan_within_group(const View& matrix, RowAccess access, int packs) {
  const int64_t width = matrix.shape[1];
  const int64_t team_size = std::clamp(threads_for(width, packs),
                                       std::min(least_team, threads_for(width, 1)), group_size);
  RowStrategy strategy = RowStrategy::group;
  if (team_size <= matrix.device.info().subgroup_size) strategy = RowStrategy::subgroup;
  if (threads_for(width, packs) > group_size) strategy = RowStrategy::online;
  return {strategy, access, packs, team_size};
}

RowPlan plan_rows(std::initializer_list<View> matrices, RowTraits traits) {
  const View& matrix = *matrices.begin();
  const DeviceInfo& info = matrix.device.info();
  RowPlan how =
      plan_within_group(matrix, RowAccess::ragged_vectors,
                        static_cast<int>(held_bytes / 16 * vector_size(matrix) / pack_size));
  const bool is_ragged = traits.ends_anywhere || !has_aligned_rows(matrices);
  if (is_ragged && matrix.shape[1] > least_ragged_team * element_packs * pack_size) {
    how.team_size = std::max(how.team_size, least_ragged_team);
  }
  if (!info.has_vector_access || traits.needs_elements || !are_in_phase(matrices) ||
      (is_ragged && how.team_size < least_ragged_team)) {
    how = plan_within_group(matrix, RowAccess::elements, element_packs);
  }
  if (info.is_host) return how;

  const int64_t threads = threads_for(matrix.shape[1], how.packs);
  const int64_t count = matrix.shape[0];
  if (traits.only_reduces && count >= 4 * info.compute_units) {
    const bool is_in_vectors = how.access == RowAccess::ragged_vectors && !is_ragged;
    const int64_t least =
        std::min(is_in_vectors ? least_reducing_team : least_ragged_team, how.team_size);
    const int64_t size = std::clamp(threads / reducing_stretches, least, group_size);
    return {size < threads ? RowStrategy::online : how.strategy, how.access, how.packs, size};
  }
  if (how.strategy != RowStrategy::online) return how;

  const int64_t parts = threads / group_size;
  const auto held_columns = static_cast<int64_t>(cluster_stretches * how.packs * pack_size);
  const int64_t cluster_size =
      std::min<int64_t>(std::bit_ceil(u32(divide_up(matrix.shape[1], held_columns * group_size))),
                        info.max_cluster_size);
  // A split needs memory of its own, which work on a caller's memory promises not to take.
  const bool may_allocate = matrix.block->pool != nullptr;
  if (count * cluster_size < info.compute_units && may_allocate) {
    return {RowStrategy::split, how.access, how.packs, std::min(parts, group_size) * group_size};
  }
  if (cluster_size == 1) return how;
  return {RowStrategy::cluster, how.access, how.packs, cluster_size * group_size};
}

}  // namespace ingot
