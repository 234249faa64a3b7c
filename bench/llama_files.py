"""Files that llama.cpp quantizes, for the benchmarks that compare Ingot with it."""

import argparse
import os
import subprocess
from pathlib import Path

from support import ingot

CONTEXT = 512
# Jobs run side by side, and llama.cpp's threads and its BLAS's spin while they wait for each other.
ON_ONE_CORE = ["-dev", "none", "-t", 1, "-fit", "off"]
ONE_THREAD = {f"{library}_NUM_THREADS": "1" for library in ("OMP", "OPENBLAS", "MKL")}


def add_arguments(parser: argparse.ArgumentParser, types: str) -> None:
    parser.add_argument("models", nargs="+", help="each a folder, a GGUF or a hub name")
    parser.add_argument("--calibration", type=Path, required=True, help="a text")
    parser.add_argument("--text", type=Path, required=True, help="another, to measure on")
    parser.add_argument("--types", default=types)
    parser.add_argument("--llama", type=Path, help="the folder of its programs, if not on the path")
    parser.add_argument("--jobs", type=int, default=os.cpu_count(), help="files at a time")
    parser.add_argument("--folder", type=Path, help="keeps llama.cpp's files for later runs")


class LlamaFiles:
    """One model in f32, its importance matrix, and what llama-quantize makes of them."""

    def __init__(self, model: str, folder: Path, options: argparse.Namespace) -> None:
        self.name = Path(model).name.removesuffix(".gguf")
        self._folder = folder
        self._options = options
        self.exact = self.path("f32")
        self._matrix = self.path("imatrix")
        if not self.exact.exists():
            ingot("convert", model, self.exact, "--type", "f32")
        if not self._matrix.exists():
            flags = ["-f", options.calibration, "-c", CONTEXT, "--no-ppl", "-o", self._matrix]
            self.run("imatrix", "-m", self.exact, *flags, *ON_ONE_CORE)

    def path(self, label: str) -> Path:
        return self._folder / f"{self.name}-{label}.gguf"

    def run(self, program: str, *arguments: object) -> str:
        """All that it prints."""
        line = [Path(self._options.llama or "", f"llama-{program}"), *arguments]
        result = subprocess.run(
            [*map(str, line)],
            capture_output=True,
            text=True,
            errors="replace",
            check=False,
            env=os.environ | ONE_THREAD,
        )
        if result.returncode != 0:
            raise RuntimeError(f"llama-{program} failed:\n{result.stderr[-2000:]}")
        return result.stdout + result.stderr

    def quantized(self, kind: str, is_calibrated: bool) -> Path:
        path = self.path(f"{kind}-calibrated" if is_calibrated else kind)
        flags: list[object] = ["--imatrix", self._matrix] if is_calibrated else []
        if kind == "mxfp4":
            # It has a mix for mixtures alone, so a dense model's layers are named.
            flags += ["--tensor-type", "attn_.*=mxfp4", "--tensor-type", "ffn_.*=mxfp4"]
            kind = "q4_0"
        if not path.exists():
            unfinished = path.with_suffix(".part")
            self.run("quantize", *flags, self.exact, unfinished, kind, 1)
            unfinished.rename(path)
        return path
