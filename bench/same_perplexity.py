"""Compares Ingot's perplexity with llama.cpp's, on the same tokens and llama.cpp's own files."""

import argparse
import json
import re
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from llama_files import ON_ONE_CORE, LlamaFiles, add_arguments
from support import ingot, print_table

# Those that take longest to make come first.
CALIBRATED = "iq2_xs,iq2_s,iq2_m,iq2_xxs,iq1_m,iq1_s,iq3_xxs,iq3_s"
PLAIN = "iq4_xs,iq4_nl,q2_k,q3_k_m,q4_k_m,q5_k_m,q6_k,q4_0,q4_1,q5_0,q5_1,q8_0,mxfp4,tq1_0,tq2_0"
PLAIN += ",f16,bf16,f32,split"


def shared_ids(files: LlamaFiles, text: Path) -> list[int]:
    printed = files.run("tokenize", "-m", files.exact, "-f", text, "--ids", "--no-escape")
    ids: list[int] = json.loads(re.findall(r"^\[[\d, ]+\]$", printed, re.MULTILINE)[0])
    if ids != ingot("tokenize", files.exact, "--file", text)["ids"]:
        raise RuntimeError(f"the two programs cut {text} into different tokens")
    return ids


def our_perplexity(model: Path, ids: list[int], device: str, options: argparse.Namespace) -> float:
    """Of the second half of each window, which is what llama-perplexity scores."""
    losses = []
    path = model.with_suffix(".npy")
    half = options.context // 2
    for window in np.reshape(ids[: options.windows * options.context], (options.windows, -1)):
        flags = ["--out", path, "--device", device, "--dtype", "f32", "--threads", 1]
        ingot("logits", model, "--ids", ",".join(map(str, window)), *flags)
        logits = np.load(path, mmap_mode="r")[half:-1]
        logits = logits - logits.max(1, keepdims=True)
        chosen = logits[np.arange(len(logits)), window[half + 1 :]]
        losses.append(np.log(np.exp(logits).sum(1, dtype=np.float64)) - chosen)
        path.unlink()
    return float(np.exp(np.mean(losses)))


def file_of(files: LlamaFiles, kind: str) -> Path:
    if kind != "split":
        return files.quantized(kind, kind in CALIBRATED.split(","))
    stem = files.path("part").with_suffix("")
    files.run("gguf-split", "--split-max-tensors", 60, files.quantized("q4_k_s", False), stem)
    return min(stem.parent.glob(f"{stem.name}-*.gguf"))


def compare(files: LlamaFiles, ids: list[int], kind: str, options: argparse.Namespace) -> list[str]:
    model = file_of(files, kind)
    flags = [
        "-f",
        options.text,
        "-c",
        options.context,
        "-b",
        options.context,
        "--chunks",
        options.windows,
    ]
    flags += ["--no-escape", "-fa", "off", "-ctk", "f32", "-ctv", "f32", *ON_ONE_CORE]
    # Its log has a thread of its own, and on a busy machine may lose its last lines.
    outputs = (files.run("perplexity", "-m", model, *flags) for _ in range(5))
    theirs = next(float(it) for text in outputs for it in re.findall(r"PPL = ([\d.]+)", text))
    ratios = [our_perplexity(model, ids, it, options) / theirs for it in options.devices.split(",")]
    row = [files.name, kind, f"{theirs:.5g}", *(f"{ratio - 1:+.2%}" for ratio in ratios)]
    print(*row, file=sys.stderr)
    return row


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_arguments(parser, f"{CALIBRATED},{PLAIN}")
    parser.add_argument("--devices", default="cpu", help="Ingot's; llama.cpp runs on the CPU")
    parser.add_argument("--windows", type=int, default=4)
    parser.add_argument("--context", type=int, default=1024, help="the tokens in each")
    options = parser.parse_args()

    with tempfile.TemporaryDirectory() as temporary, ThreadPoolExecutor(options.jobs) as pool:
        pending = []
        for model in options.models:
            files = LlamaFiles(model, options.folder or Path(temporary), options)
            ids = shared_ids(files, options.text)
            for kind in options.types.split(","):
                pending.append(pool.submit(compare, files, ids, kind, options))
        rows = [row.result() for row in pending]
    print_table(["model", "type", "llama.cpp", *options.devices.split(",")], rows)


if __name__ == "__main__":
    main()
