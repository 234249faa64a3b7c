"""Times MiniLM's embeddings on the CPU beside ONNX Runtime, tokenizing included."""

import argparse
import random
import tempfile
import time
from pathlib import Path

import numpy as np
import onnxruntime
from huggingface_hub import hf_hub_download
from support import ingot, print_table
from tokenizers import Tokenizer

MODEL, EXPORT = "sentence-transformers/all-MiniLM-L6-v2", "Xenova/all-MiniLM-L6-v2"
MAX_TOKENS = 256


def onnx_seconds(texts: list[str], batch: int) -> float:
    """Texts of like length share a batch."""
    session = onnxruntime.InferenceSession(hf_hub_download(EXPORT, "onnx/model.onnx"))
    tokenizer = Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json"))
    tokenizer.no_padding()
    tokenizer.enable_truncation(MAX_TOKENS)
    start = time.perf_counter()
    rows = sorted((it.ids for it in tokenizer.encode_batch(texts)), key=len, reverse=True)
    for first in range(0, len(rows), batch):
        length = len(rows[first])
        ids = np.array([row + [0] * (length - len(row)) for row in rows[first : first + batch]])
        mask = (ids != 0).astype(np.int64)
        inputs = {"input_ids": ids, "attention_mask": mask, "token_type_ids": 0 * ids}
        np.einsum("btw,bt->bw", session.run(None, inputs)[0], mask.astype(np.float32))
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("text", type=Path, help="where the words come from")
    parser.add_argument("--count", type=int, default=1000)
    options = parser.parse_args()
    dice, words = random.Random(0), options.text.read_text().split()
    lengths = [int(4 * 50 ** dice.random()) for _ in range(options.count)]
    texts = [" ".join(dice.choices(words, k=length)) for length in lengths]
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "texts").write_text("\n".join(texts))
        line = ["embed", MODEL, "--file", f"{folder}/texts", "--out", f"{folder}/vectors.npy"]
        ours = min(ingot(*line, "--device", "cpu")["seconds"] for _ in range(3))
    theirs = min(onnx_seconds(texts, batch) for batch in (1, 4, 16))
    row = [f"{ours:.2f}", f"{theirs:.2f}", f"{theirs / ours:.2f}"]
    print_table(["Ingot, s", "ONNX Runtime, s", "ratio of rates"], [row])


if __name__ == "__main__":
    main()
