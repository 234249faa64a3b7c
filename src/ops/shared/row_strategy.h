// Chooses how the threads of a kernel built on stretch.slang share its rows.
#pragma once

#include "ops/shared/rows.h"

namespace ingot {

enum class RowStrategy : uint8_t {
  subgroup,  ///< One or several rows to a subgroup, held in registers.
  group,     ///< A row to several subgroups or a whole group, held in registers.
  cluster,   ///< A row to the groups of a cluster, which exchange their results directly.
  online,    ///< A row to at most a group, which reads it once to reduce it and again to use the
             ///< result.
  split,     ///< A row to many groups, in two launches, because there are few rows.
};

const char* to_string(RowStrategy strategy);

/// ACCESS in stretch.slang.
enum class RowAccess : uint8_t { elements, aligned_vectors, ragged_vectors };

struct RowPlan {
  RowStrategy strategy;
  RowAccess access;
  int packs;  ///< PACKS in stretch.slang.
  int64_t team_size;

  int64_t part_count() const { return divide_up(team_size, group_size); }
};

/// Whether each row of these matrices starts and ends on 16 bytes. Absent ones are passed over.
bool has_aligned_rows(std::initializer_list<View> matrices);

/// The smallest team that holds a row with `packs` to a thread, or else a group.
RowPlan plan_within_group(const View& matrix, RowAccess access, int packs);

struct RowTraits {
  bool needs_elements = false;  ///< The kernel does something that only that access can.
  bool only_reduces = false;    ///< It has no second pass over a row.
  bool ends_anywhere = false;   ///< It takes only the start of each row.
};

/// For a kernel that can take ragged rows and reduce across groups. The first matrix is present.
RowPlan plan_rows(std::initializer_list<View> matrices, RowTraits traits = {});

/// Queues a kernel on the rows of `matrix`. `arguments_for` gets the teams, their range of rows,
/// and room for the summaries of a split.
template <typename Arguments, typename MakeArguments>
void launch_rows(const View& matrix, const RowPlan& how,
                 const kernels::KernelSet<Arguments>& kernel, const MakeArguments& arguments_for) {
  const Device& device = matrix.device;
  View partials;
  const auto launch_stage = [&](RowStage stage) {
    launch_in_parts(device, {matrix.shape[0]}, [&](const Part& part) {
      const RowTeams teams{part[0].size(), matrix.shape[1], how.team_size, stage};
      Launch launch =
          plan(device, kernel, arguments_for(teams, part[0], partials.slice(0, part[0])),
               teams.group_count(), {static_cast<int>(how.access), how.packs});
      if (how.strategy == RowStrategy::cluster) launch.cluster_size = u32(how.part_count());
      return launch;
    });
  };
  if (how.strategy != RowStrategy::split) return launch_stage(RowStage::whole);
  partials = View::allocate(device, {matrix.shape[0], how.part_count(), 4}, DType::f32);
  launch_stage(RowStage::gather);
  launch_stage(RowStage::finish);
}

}  // namespace ingot
