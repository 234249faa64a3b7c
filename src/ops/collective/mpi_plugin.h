#pragma once

#include "ingot/process_group.h"

/// What plugins/mpi exports. It starts MPI, and the caller owns the result.
extern "C" ingot::ProcessGroup* ingot_join_mpi();
