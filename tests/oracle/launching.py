"""Starts several processes with mpirun."""

import os
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager

import pytest
from support import BIN_DIR

NEEDS_MPI = pytest.mark.skipif(
    not (shutil.which("mpirun") and (BIN_DIR.parent / "lib/libingot_mpi.so").exists()),
    reason="needs mpirun, and a build that found MPI",
)

# Open MPI's settings for a container: root, few cores, no ssh, and only shared memory.
MPI_SETTINGS = {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    "OMPI_MCA_mpi_yield_when_idle": "1",
    "OMPI_MCA_plm": "isolated",
    "OMPI_MCA_btl": "self,vader",
    "OMPI_MCA_btl_vader_single_copy_mechanism": "none",
}


@contextmanager
def launched(*arguments: object) -> Iterator[subprocess.Popen[str]]:
    with subprocess.Popen(
        ["mpirun", *map(str, arguments)],
        env={**os.environ, **MPI_SETTINGS},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    ) as job:
        try:
            yield job
        finally:
            job.terminate()
