// The kernels' side of `fold_grid` in core/launch.h.

static const uint grid_width = 4096;
static const uint group_size = 256;

/// May be beyond the number of groups that was asked for.
uint group_index(uint3 group) { return group.y * grid_width + group.x; }

/// For kernels of `group_size` threads.
uint thread_index(uint3 group, uint thread) { return group_index(group) * group_size + thread; }
