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

REPLY = 128


def ingot_rates(file: Path, device: str, options: argparse.Namespace) -> list[float]:
    def measure(key: str, *flags: object) -> float:
        common = ["bench", "decode", file, "--device", device, "--cache", "f16"]
        common += ["--threads", options.threads, "--repeats", options.repeats]
        return float(ingot(*common, *flags)[f"{key}_tokens_per_second"])

    prefills = [measure("prefill", "-p", size, "-n", 0) for size in options.prefills]
    return prefills + [
        measure("decode", "-p", 0, "-n", REPLY, "--depth", it) for it in options.depths
    ]


def llama_rates(file: Path, device: str, program: str, options: argparse.Namespace) -> list[float]:
    def measure(warm_up_count: int, *flags: object) -> list[float]:
        common = ["-m", file, "-fa", 1, "-ngl", 0 if device == "cpu" else 99, "-t", options.threads]
        common += ["-r", warm_up_count + options.repeats, "-o", "json"]
        command = map(str, [program, *common, *flags])
        report = json.loads(subprocess.run([*command], check=True, capture_output=True).stdout)
        return [statistics.median(test["samples_ts"][warm_up_count:]) for test in report]

    # Each warms up for about as long as Ingot does, as a GPU's clock rises slowly under Vulkan.
    is_cpu = device == "cpu"
    rates = []
    for size in options.prefills:
        rates += measure(1 if is_cpu else 40960 // size, "-p", size, "-n", 0)
    depths = ",".join(map(str, options.depths))
    return rates + measure(1 if is_cpu else 4, "-p", 0, "-n", REPLY, "-d", depths)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "devices",
        nargs="+",
        help="each DEVICE, or DEVICE=PROGRAM with the llama-bench built for it",
    )
    parser.add_argument("--models", default=SMALL_MODELS)
    parser.add_argument("--types", default="f16,q4_k_m")
    parser.add_argument("--prefills", type=int, nargs="+", default=[512])
    parser.add_argument("--depths", type=int, nargs="+", default=[0, 4096], help="before decoding")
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
                        first = len(options.prefills)
                        ratios.setdefault(device, []).append(ours[first] / theirs[first])
                        cells = [
                            f"{own:,.1f} / {other:,.1f} = {own / other:.2f}"
                            for own, other in zip(ours, theirs, strict=True)
                        ]
                    rows.append([model, kind, device, *cells])
                    print(*rows[-1], file=sys.stderr)
    print("tokens/s: Ingot / llama.cpp")
    work = [f"prefill of {size:,}" for size in options.prefills]
    work += [f"decoding after {depth:,}" for depth in options.depths]
    print_table(["model", "type", "device", *work], rows)
    for device, values in ratios.items():
        print(f"{device}: geometric mean of decoding {statistics.geometric_mean(values):.2f}")


if __name__ == "__main__":
    main()
