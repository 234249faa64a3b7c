"""Times a mixture in too little device memory, beside llama.cpp with experts on the CPU."""

import argparse
import json
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

from shapes import CONFIGS, random_gguf
from support import ingot, print_table

REPLY = 64


def with_peak_gib(work: Callable[[], list[float]]) -> list[float]:
    """Its figures, and then the most that the first GPU held meanwhile."""
    query = ["nvidia-smi", "-i", "0", "--query-gpu=memory.used", "--format=csv,noheader,nounits"]
    with subprocess.Popen([*query, "-lms", "200"], stdout=subprocess.PIPE, text=True) as watcher:
        try:
            figures = work()
        finally:
            watcher.terminate()
        return [*figures, max(map(int, watcher.communicate()[0].split())) / 1024]


def ingot_rates(file: Path, options: argparse.Namespace) -> list[float]:
    line = ["bench", "decode", file, "--device", "cuda", "--cache", "f16", "-n", REPLY]
    line += ["--memory", options.memory, "--threads", options.threads, "--repeats", 3]
    report = ingot(*line, "-p", options.prefill)
    return [report["prefill_tokens_per_second"], report["decode_tokens_per_second"]]


def llama_rates(file: Path, setting: str, options: argparse.Namespace) -> list[float]:
    """The best of four, from pinned memory."""
    batch, layer_count = setting.split(":")
    line = [options.llama_bench, "-m", file, "-ngl", 99, "-ncmoe", layer_count, "-fa", 1, "-mmp", 0]
    line += ["-b", batch, "-ub", batch, "-t", options.threads, "-p", options.prefill, "-n", REPLY]
    line += ["-r", 4, "-o", "json"]
    report = subprocess.run([*map(str, line)], check=True, capture_output=True).stdout
    return [max(test["samples_ts"]) for test in json.loads(report)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", choices=CONFIGS)
    parser.add_argument("llama_bench", help="built for CUDA, and for this processor")
    parser.add_argument("settings", nargs="*", help="llama.cpp's, each BATCH:LAYERS_ON_THE_CPU")
    parser.add_argument("--memory", default=8, help="in GiB")
    parser.add_argument("--prefill", type=int, default=2048)
    parser.add_argument("--threads", type=int, default=16)
    parser.add_argument("--folder", type=Path, help="keeps the files for later runs")
    options = parser.parse_args()

    with tempfile.TemporaryDirectory() as temporary:
        file = random_gguf(options.folder or Path(temporary), options.model, "q4_k_m")
        runs = {"Ingot": partial(ingot_rates, file, options)}
        for it in options.settings:
            runs[f"llama.cpp, {it}"] = partial(llama_rates, file, it, options)
        rows = []
        for name, run in runs.items():
            rows.append([name, *(f"{it:,.1f}" for it in with_peak_gib(run))])
            print(*rows[-1], file=sys.stderr)
    print_table(
        ["tokens/s", f"prefill of {options.prefill:,}", "decoding", "device memory, GiB"], rows
    )


if __name__ == "__main__":
    main()
