"""Times `ingot serve` beside another server, such as vLLM, that already serves the same shape."""

import argparse
import statistics
import sys
import tempfile
from pathlib import Path

from serving import Load, ingot_port, rate, stall
from shapes import CONFIGS, random_folder
from support import print_table

LOADS = {
    "three": [Load(1, 128, 256), Load(32, 128, 256), Load(1, 8192, 1)],
    "six": [
        Load(1, 128, 256),
        Load(1, 8192, 1),
        Load(32, 1024, 256),
        Load(128, 1024, 256),
        Load(128, 128, 128),
        Load(16, 8192, 128),
    ],
}
RUNNING, NEWCOMER = Load(32, 128, 192), 8192


def measure(port: int, options: argparse.Namespace) -> list[float]:
    """Tokens/s for each load, and then the two costs of a stall in milliseconds."""
    figures = [rate(port, load, options.repeats) for load in LOADS[options.loads]]
    figures += [1e3 * seconds for seconds in stall(port, RUNNING, NEWCOMER)]
    print(port, *map(round, figures), file=sys.stderr)
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other flags go to Ingot.")
    parser.add_argument("model", choices=CONFIGS)
    parser.add_argument("--port", type=int, help="the other server's, on loopback")
    parser.add_argument("--loads", choices=LOADS, default="six")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--folder", type=Path, help="keeps the files for later runs")
    options, flags = parser.parse_known_args()

    loads = LOADS[options.loads]
    # No larger a cache than the loads need leaves the other server its memory.
    tokens = max(it.streams * (it.prompt_tokens + it.reply_tokens + 32) for it in loads)
    sizes = ["--sequences", max(RUNNING.streams + 1, *(it.streams for it in loads))]
    sizes += ["--context", 8448, "--cache-tokens", max(tokens, 20480)]
    with tempfile.TemporaryDirectory() as temporary:
        model = random_folder(options.folder or Path(temporary), options.model)
        with ingot_port(model, *sizes, *flags) as port:
            ours = measure(port, options)
    names = [f"{it.streams} x {it.prompt_tokens:,} + {it.reply_tokens}, tokens/s" for it in loads]
    names += [f"a prompt of {NEWCOMER:,}: {it}, ms" for it in ("delay in all", "longest pause")]
    rows = [[name, f"{own:,.0f}"] for name, own in zip(names, ours, strict=True)]
    if options.port:
        theirs = measure(options.port, options)
        ratios = [own / other for own, other in zip(ours, theirs, strict=True)]
        for row, other, ratio in zip(rows, theirs, ratios, strict=True):
            row += [f"{other:,.0f}", f"{ratio:.2f}"]
        mean = statistics.geometric_mean(ratios[: len(loads)])
        rows.append(["geometric mean of the loads", "", "", f"{mean:.2f}"])
    print_table([options.model, "Ingot", "other", "ratio"][: len(rows[0])], rows)


if __name__ == "__main__":
    main()
