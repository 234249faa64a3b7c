"""Times prefill and decoding of Ingot and of llama.cpp on the same GGUF files of random weights."""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from shapes import SMALL_MODELS, random_gguf
from support import ingot, print_table

PREFILL, REPLY, DEPTH = 512, 128, 4096
WORK = [f"prefill of {PREFILL}", "decoding", f"decoding after {DEPTH:,}"]


def ingot_rates(file: Path, device: str, options: argparse.Namespace) -> list[float]:
    common = ["bench", "decode", file, "--device", device, "-n", REPLY, "--cache", "f16"]
    common += ["--threads", options.threads, "--repeats", options.repeats]
    first = ingot(*common, "-p", PREFILL)
    rates = [first["prefill_tokens_per_second"], first["decode_tokens_per_second"]]
    if device != "cpu":
        rates.append(ingot(*common, "-p", 0, "--depth", DEPTH)["decode_tokens_per_second"])
    return rates


def llama_rates(file: Path, device: str, program: str, options: argparse.Namespace) -> list[float]:
    def measure(warm_up_count: int, *flags: object) -> list[float]:
        common = ["-m", file, "-fa", 1, "-ngl", 0 if device == "cpu" else 99, "-t", options.threads]
        common += ["-r", warm_up_count + options.repeats, "-o", "json"]
        command = map(str, [program, *common, *flags])
        report = json.loads(subprocess.run([*command], check=True, capture_output=True).stdout)
        return [statistics.median(test["samples_ts"][warm_up_count:]) for test in report]

    if device == "cpu":
        return measure(1, "-p", PREFILL, "-n", REPLY)
    # Each warms up for about as long as Ingot does, as a GPU's clock rises slowly under Vulkan.
    prefill = measure(80, "-p", PREFILL, "-n", 0)
    return prefill + measure(4, "-p", 0, "-n", REPLY, "-d", f"0,{DEPTH}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "devices",
        nargs="+",
        help="each DEVICE, or DEVICE=PROGRAM with the llama-bench built for it",
    )
    parser.add_argument("--models", default=SMALL_MODELS)
    parser.add_argument("--types", default="f16,q4_k_m")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--folder", type=Path, help="keeps the files for later runs")
    options = parser.parse_args()

    rows = []
    ratios: dict[str, list[float]] = {}
    with tempfile.TemporaryDirectory() as temporary:
        folder = options.folder or Path(temporary)
        for model in options.models.split(","):
            for kind in options.types.split(","):
                file = random_gguf(folder, model, kind)
                for device, _, program in (each.partition("=") for each in options.devices):
                    ours = ingot_rates(file, device, options)
                    cells = [f"{rate:,.1f}" for rate in ours]
                    if program:
                        theirs = llama_rates(file, device, program, options)
                        ratios.setdefault(device, []).append(ours[1] / theirs[1])
                        cells = [
                            f"{own:,.1f} / {other:,.1f} = {own / other:.2f}"
                            for own, other in zip(ours, theirs, strict=True)
                        ]
                    rows.append([model, kind, device, *cells])
                    print(*rows[-1], file=sys.stderr)
    print("tokens/s: Ingot / llama.cpp")
    print_table(["model", "type", "device", *WORK], rows)
    for device, values in ratios.items():
        print(f"{device}: geometric mean of decoding {statistics.geometric_mean(values):.2f}")


if __name__ == "__main__":
    main()
