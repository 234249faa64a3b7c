"""Compares what quantizing loses in Ingot and in llama.cpp, whose programs must be on the path."""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

from support import ingot, print_table

TYPES = "q2_k,q3_k_m,iq4_xs,q4_k_m"
CONTEXT = 512


def llama(program: str, *arguments: object) -> None:
    subprocess.run([f"llama-{program}", *map(str, arguments)], check=True, capture_output=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("calibration", type=Path)
    parser.add_argument("text", type=Path, help="another, on which the divergence is measured")
    parser.add_argument("--types", default=TYPES)
    options = parser.parse_args()

    rows = []
    with tempfile.TemporaryDirectory() as folder:
        exact, ours, theirs, matrix = (
            Path(folder, f"{name}.gguf") for name in ("exact", "ours", "theirs", "imatrix")
        )

        def divergence(model: Path) -> float:
            flags = ["--data", options.text, "--context", CONTEXT, "--dtype", "f32"]
            return float(ingot("eval", model, "--against", exact, *flags)["kl_divergence"])

        ingot("convert", options.model, exact, "--type", "f32")
        llama("imatrix", "-m", exact, "-f", options.calibration, "-c", CONTEXT, "-o", matrix)
        ways = [([], []), (["--calibrate", options.calibration], ["--imatrix", matrix])]
        for kind in options.types.split(","):
            row = [kind]
            for our_flags, their_flags in ways:
                ingot("convert", exact, ours, "--type", kind, *our_flags)
                llama("quantize", *their_flags, exact, theirs, kind)
                own, other = divergence(ours), divergence(theirs)
                size = ours.stat().st_size / theirs.stat().st_size
                row += [f"{own:.4f} ({own / other:.2f})", f"{size:.2f}"]
            rows.append(row)
            print(*row, file=sys.stderr)
    print_table(["KL divergence, and ratios", "plain", "size", "calibrated", "size"], rows)


if __name__ == "__main__":
    main()
