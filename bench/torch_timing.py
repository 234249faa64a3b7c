"""Times PyTorch."""

import os
import statistics
import time
from collections.abc import Callable

import torch

# As many as Ingot takes.
torch.set_num_threads(len(os.sched_getaffinity(0)))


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
