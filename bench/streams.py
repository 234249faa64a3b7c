"""Times the decoding of several streams at once, beside llama.cpp's llama-batched-bench."""

import argparse
import json
import subprocess
import tempfile
from pathlib import Path

from shapes import CONFIGS, random_gguf
from support import ingot, print_table

PROMPT = 16
REPLY = 128


def ingot_rate(file: Path, device: str, count: int) -> float:
    sizes = ["-p", 0, "--depth", PROMPT - 1, "-n", REPLY, "--sequences", count, "--repeats", 3]
    report = ingot("bench", "decode", file, "--device", device, "--cache", "f16", *sizes)
    return float(report["decode_tokens_per_second"])


def llama_rates(program: str, file: Path, counts: list[int]) -> dict[int, float]:
    """The better of two runs of each."""
    sizes = ["-c", max(counts) * 256, "-npp", PROMPT, "-ntg", REPLY]
    line = [program, "-m", file, "-ngl", 999, "-fa", "on", "--output-format", "jsonl", *sizes]
    line += ["-npl", ",".join(map(str, counts * 2))]
    result = subprocess.run([*map(str, line)], check=True, capture_output=True, text=True)
    rows = [
        json.loads(it) for it in (result.stdout + result.stderr).splitlines() if '"speed_tg"' in it
    ]
    return {count: max(it["speed_tg"] for it in rows if it["pl"] == count) for count in counts}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", choices=CONFIGS)
    parser.add_argument("llama_batched_bench", help="built for the same device")
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--type", default="q4_k_m")
    parser.add_argument("--streams", type=int, nargs="+", default=[1, 4, 8, 16, 64])
    parser.add_argument("--folder", type=Path, help="keeps the files for later runs")
    options = parser.parse_args()

    with tempfile.TemporaryDirectory() as temporary:
        file = random_gguf(options.folder or Path(temporary), options.model, options.type)
        ours = {count: ingot_rate(file, options.device, count) for count in options.streams}
        theirs = llama_rates(options.llama_batched_bench, file, options.streams)
    print_table(
        ["streams", "Ingot, tokens/s", "llama.cpp", "ratio"],
        [
            [str(n), f"{ours[n]:,.0f}", f"{theirs[n]:,.0f}", f"{ours[n] / theirs[n]:.2f}"]
            for n in ours
        ],
    )


if __name__ == "__main__":
    main()
