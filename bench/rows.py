"""Times Ingot's row kernels beside eager PyTorch and torch.compile, and draws a chart."""

import argparse
import json
import multiprocessing
import os
import statistics
from collections.abc import Callable
from pathlib import Path
from typing import Any
from unittest.mock import patch

import torch
from rows_chart import draw_chart
from support import ingot, print_table
from torch import Tensor
from torch._inductor.cpu_vec_isa import pick_vec_isa
from torch.nn import functional
from torch_timing import median_seconds

# An op, a type and a width.
Case = tuple[str, str, int]
Cell = dict[str, Any]

# On the CPU, PyTorch's results then reuse their memory and have large pages, as Ingot's do.
ALLOCATOR = ["mmap_max=0", f"trim_threshold={1 << 33}", "hugetlb=1"]
DTYPES = {"f32": torch.float32, "bf16": torch.bfloat16}
OPS: dict[str, Callable[[Tensor, Tensor, Tensor, Tensor], Tensor]] = {
    "softmax": lambda x, ids, weight, bias: x.softmax(-1),
    "log_softmax": lambda x, ids, weight, bias: x.log_softmax(-1),
    "cross_entropy": lambda x, ids, _, __: functional.cross_entropy(x, ids, reduction="none"),
    "rms_norm": lambda x, ids, weight, bias: functional.rms_norm(x, weight.shape, weight, 1e-5),
    "layer_norm": lambda x, ids, weight, bias: functional.layer_norm(x, weight.shape, weight, bias),
}


def passes(case: Case, op: Any, device: str, elements: int) -> dict[str, Callable[[], object]]:
    name, dtype, width = case
    x, weight, bias = (
        torch.randn(shape, device=device, dtype=DTYPES[dtype], requires_grad=True)
        for shape in [(elements // width, width), (width,), (width,)]
    )
    ids = torch.randint(width, x.shape[:1], device=device)
    y = op(x, ids, weight, bias)
    dy = torch.randn_like(y)
    inputs = [x, weight, bias][: {"rms_norm": 2, "layer_norm": 3}.get(name, 1)]
    return {
        "forward": lambda: op(x, ids, weight, bias),
        "backward": lambda: torch.autograd.grad(y, inputs, dy, retain_graph=True),
    }


def time_cases(
    cases: list[Case], modes: list[str], device: str, elements: int, ready: Any, turn: Any
) -> list[Cell]:
    """Compiles beside the other workers, and then times alone."""
    torch._dynamo.config.recompile_limit = 1000
    torch._functorch.config.donated_buffer = False
    torch._inductor.config.compile_threads = 1
    ops = {"eager": OPS, "compiled": {it: torch.compile(OPS[it], dynamic=False) for it in OPS}}
    try:
        for case in cases if "compiled" in modes else []:
            passes(case, ops["compiled"][case[0]], device, elements)["backward"]()
            torch.cuda.empty_cache()
    except BaseException:
        ready.abort()
        raise
    ready.wait()
    cells = []
    with turn:
        for case in cases:
            for mode in modes:
                for direction, work in passes(case, ops[mode][case[0]], device, elements).items():
                    seconds = median_seconds(work, device, 0.05, group_count=3)
                    cells.append({"key": [*case, direction], "mode": mode, "seconds": seconds})
                del work
        torch.cuda.empty_cache()
    return cells


def time_torch(
    cases: list[Case], modes: list[str], device: str, elements: int, jobs: int
) -> list[Cell]:
    if device == "cpu" and "compiled" in modes and not pick_vec_isa():
        raise SystemExit("torch.compile would write scalar code. Set CXX to PyTorch's compiler.")
    tuned = patch.dict(
        os.environ, GLIBC_TUNABLES=":".join(f"glibc.malloc.{it}" for it in ALLOCATOR)
    )
    context = multiprocessing.get_context("spawn")
    with tuned, context.Manager() as manager, context.Pool(jobs) as pool:
        shared = (modes, device, elements, manager.Barrier(jobs), manager.Lock())
        shares = pool.starmap(time_cases, [(cases[i::jobs], *shared) for i in range(jobs)], 1)
    return [cell for share in shares for cell in share]


def copy_rate(device: str, elements: int) -> float:
    source, destination = torch.randn(2, elements, device=device)
    return 8 * elements / median_seconds(lambda: destination.copy_(source), device, 0.5)


def measure(options: argparse.Namespace) -> dict[str, Any]:
    """Each cell's share of the fastest copy, by who ran it."""
    peer_device = "cpu" if options.devices == "cpu" else "cuda"
    reports = [
        (device, ingot("bench", "rows", "--device", device, "--dtype", dtype))
        for device in options.devices.split(",")
        for dtype in (["f32"] if device == "webgpu" else DTYPES)
    ]
    elements = reports[0][1]["elements"]
    limit = max(report["copy_bytes_per_second"] for _, report in reports)
    limit = max(limit, copy_rate(peer_device, elements))

    cells: dict[tuple[Any, ...], Cell] = {}
    for device, report in reports:
        for cell in report["cells"]:
            key = (cell["op"], report["dtype"], cell["width"], cell["direction"])
            cells.setdefault(key, {"key": key, "bytes": cell["bytes"], "shares": {}})
            cells[key]["shares"][device] = cell["bytes"] / cell["seconds"] / limit
    cases = sorted({key[:3] for key in cells})
    for timed in time_torch(cases, options.modes.split(","), peer_device, elements, options.jobs):
        cell = cells[tuple(timed["key"])]
        cell["shares"][timed["mode"]] = cell["bytes"] / timed["seconds"] / limit
    return {"hardware": reports[0][1]["hardware"], "limit": limit, "cells": list(cells.values())}


def best_of(rounds: list[dict[str, Any]]) -> dict[str, Any]:
    limit = max(it["limit"] for it in rounds)
    cells = []
    for same in zip(*(it["cells"] for it in rounds), strict=True):
        runs = [
            (cell["shares"], it["limit"] / limit) for cell, it in zip(same, rounds, strict=True)
        ]
        shares = {who: max(own[who] * scale for own, scale in runs) for who in same[0]["shares"]}
        cells.append(same[0] | {"shares": shares})
    return rounds[0] | {"limit": limit, "cells": cells}


def summarise(results: dict[str, Any], devices: list[str]) -> None:
    print(f"{results['hardware']}: a copy moves {results['limit'] / 1e9:,.0f} GB/s")
    rows = []
    for device in devices:
        for direction in ["forward", "backward"]:
            cells = [
                cell["shares"]
                for cell in results["cells"]
                if cell["key"][3] == direction and device in cell["shares"]
            ]
            shares = [cell[device] for cell in cells]
            ratios = [
                cell[device] / max(cell.get("eager", 0), cell.get("compiled", 0)) for cell in cells
            ]
            of_copy = [f"{statistics.geometric_mean(shares):.0%}", f"{min(shares):.0%}"]
            of_torch = [f"{statistics.geometric_mean(ratios):.2f}", f"{min(ratios):.2f}"]
            rows.append([f"{device}, {direction}", *of_copy, *of_torch])
    print_table(["", "of a copy: mean", "worst", "of the better PyTorch: mean", "worst"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--devices", default="cuda,vulkan,webgpu", help="or cpu alone")
    parser.add_argument("--modes", default="eager,compiled", help="PyTorch's")
    parser.add_argument("--jobs", type=int, default=min(os.cpu_count() or 1, 12), help="to compile")
    parser.add_argument("--json", type=Path, help="write every cell here")
    parser.add_argument("--chart", type=Path, help="write an SVG chart here")
    parser.add_argument("--rounds", type=int, default=1, help="of which each side keeps its best")
    options = parser.parse_args()

    results = best_of([measure(options) for _ in range(options.rounds)])
    if options.json:
        options.json.write_text(json.dumps(results))
    summarise(results, options.devices.split(","))
    if options.chart:
        options.chart.write_text(draw_chart(results))


if __name__ == "__main__":
    main()
