"""What the benchmarks share: running Ingot, timing PyTorch, and printing a table."""

import json
import os
import statistics
import subprocess
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch

BIN_DIR = Path(os.environ.get("INGOT_BIN_DIR", Path(__file__).resolve().parents[1] / "build/bin"))

# As many as Ingot takes.
torch.set_num_threads(len(os.sched_getaffinity(0)))


def ingot(*arguments: object) -> Any:
    """The JSON report of one command."""
    command = [str(BIN_DIR / "ingot"), *map(str, arguments), "--json"]
    return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)


def median_seconds(
    work: Callable[[], object], device: str, seconds: float = 2, group_count: int = 9
) -> float:
    """The time of one call, from groups of calls that each end by waiting for the device."""

    def time_group(call_count: int) -> float:
        start = time.perf_counter()
        for _ in range(call_count):
            work()
        if device == "cuda":
            torch.cuda.synchronize()
        return (time.perf_counter() - start) / call_count

    time_group(5)
    call_count = max(1, round(seconds / group_count / time_group(3)))
    return statistics.median(time_group(call_count) for _ in range(group_count))


def print_table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    for row in [header, ["---"] * len(header), *rows]:
        print("| " + " | ".join(row) + " |", flush=True)
