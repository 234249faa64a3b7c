"""Times `ingot serve` beside another server, such as vLLM, that already serves the same shape."""

import argparse
import tempfile
from pathlib import Path

from serving import Load, ingot_port, rate
from shapes import CONFIGS, random_folder
from support import print_table

LOADS = [Load(1, 128, 256), Load(32, 128, 256), Load(1, 8192, 1)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", choices=CONFIGS)
    parser.add_argument("--port", type=int, help="the other server's, on loopback")
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--folder", type=Path, help="keeps the files for later runs")
    options = parser.parse_args()

    # A small cache leaves the other server its memory.
    flags = ["--sequences", 32, "--context", 8448, "--cache-tokens", 20480]
    with tempfile.TemporaryDirectory() as temporary:
        model = random_folder(options.folder or Path(temporary), options.model)
        with ingot_port(model, "--device", options.device, *flags) as port:
            ours = [rate(port, load, options.repeats) for load in LOADS]
    rows = []
    for load, own in zip(LOADS, ours, strict=True):
        rows.append(
            [f"{load.streams} x {load.prompt_tokens:,} + {load.reply_tokens}", f"{own:,.0f}"]
        )
        if options.port:
            other = rate(options.port, load, options.repeats)
            rows[-1] += [f"{other:,.0f}", f"{own / other:.2f}"]
    print_table([options.model, "Ingot, tokens/s", "other", "ratio"][: len(rows[0])], rows)


if __name__ == "__main__":
    main()
