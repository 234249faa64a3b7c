"""Compares what quantizing loses in Ingot and in llama.cpp, as the KL divergence from f32."""

import argparse
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from llama_files import CONTEXT, LlamaFiles, add_arguments
from support import ingot, print_table

TYPES = "q2_k,q3_k_s,q3_k_m,q3_k_l,iq4_xs,iq4_nl,mxfp4,q4_0,q4_1,q4_k_s,q4_k_m,q5_0,q5_1,q5_k_s"
TYPES += ",q5_k_m,q6_k,q8_0"


def compare(files: LlamaFiles, kind: str, is_calibrated: bool, options: argparse.Namespace) -> str:
    """Ingot's divergence, and its ratio to llama.cpp's."""
    running = ["--device", options.device, "--dtype", "f32", "--threads", 1]

    def divergence(model: Path) -> float:
        flags = ["--against", files.exact, "--data", options.text, "--context", CONTEXT]
        return float(ingot("eval", model, *flags, *running)["kl_divergence"])

    ours = files.path(f"{kind}-{is_calibrated}-ingot")
    flags = ["--calibrate", options.calibration, *running] if is_calibrated else ["--threads", 1]
    start = time.perf_counter()
    ingot("convert", files.exact, ours, "--type", kind, *flags)
    seconds = time.perf_counter() - start
    theirs = files.quantized(kind, is_calibrated)
    own, other = divergence(ours), divergence(theirs)
    size = ours.stat().st_size / theirs.stat().st_size
    ours.unlink()

    cell = f"{own:.3g} ({own / other:.2f})"
    if abs(size - 1) > 0.001:
        cell += f", at {size:.3f} of the size"
    way = "calibrated" if is_calibrated else "plain"
    print(f"{files.name} {kind} {way}: {cell}, written in {seconds:.0f} s", file=sys.stderr)
    return cell


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_arguments(parser, TYPES)
    parser.add_argument("--device", default="cpu", help="runs both files, and calibrates Ingot's")
    options = parser.parse_args()

    with tempfile.TemporaryDirectory() as temporary, ThreadPoolExecutor(options.jobs) as pool:
        folder = options.folder or Path(temporary)
        models = list(pool.map(lambda it: LlamaFiles(it, folder, options), options.models))
        cells = {
            kind: [
                pool.submit(compare, files, kind, is_calibrated, options)
                for files in models
                for is_calibrated in (False, True)
            ]
            for kind in options.types.split(",")
        }
        rows = [[f"`{kind}`", *(cell.result() for cell in row)] for kind, row in cells.items()]
    print_table(["`--type`", *(it for files in models for it in (files.name, "Calibrated"))], rows)


if __name__ == "__main__":
    main()
