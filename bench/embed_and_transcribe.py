"""Times embedding beside sentence-transformers, and Whisper beside transformers, in bf16."""

import argparse
import random
import shutil
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import soundfile
import torch
from sentence_transformers import SentenceTransformer
from support import ingot, print_table
from transformers import WhisperConfig, WhisperForConditionalGeneration, WhisperProcessor

TEXTS, WINDOWS, TOKENS = 10_000, 32, 128
TURBO = {"d_model": 1280, "num_mel_bins": 128, "encoder_layers": 32, "decoder_layers": 4}
TURBO |= {f"{side}_attention_heads": 20 for side in ("encoder", "decoder")}
TURBO |= {f"{side}_ffn_dim": 5120 for side in ("encoder", "decoder")}


def seconds_of(work: Callable[[], object]) -> float:
    """The median of two runs, after one to warm up."""
    times = []
    for _ in range(3):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return statistics.median(times[1:])


def embedding(model: Path, text: Path, folder: Path) -> tuple[float, float]:
    """Texts of 4 to 200 words, tokenizing included. The peer gets its best size of batch."""
    dice, words = random.Random(0), text.read_text().split()
    texts = [" ".join(dice.choices(words, k=int(4 * 50 ** dice.random()))) for _ in range(TEXTS)]
    (folder / "texts").write_text("\n".join(texts))
    line = ["embed", model, "--file", folder / "texts", "--out", folder / "vectors.npy"]
    ours = ingot(*line, "--device", "cuda", "--dtype", "bf16")["seconds"]
    peer = SentenceTransformer(str(model), device="cuda").to(torch.bfloat16)

    def time_batch(size: int) -> float:
        return seconds_of(lambda: peer.encode(texts, batch_size=size))

    return ours, min(map(time_batch, (256, 1024)))


def transcribing(whisper: Path, folder: Path) -> tuple[float, float]:
    """Random weights at large-v3-turbo's shape, which write until their context is full."""
    processor = WhisperProcessor.from_pretrained(whisper, feature_size=TURBO["num_mel_bins"])
    config = WhisperConfig.from_pretrained(whisper, max_target_positions=TOKENS, **TURBO)
    with torch.device("cuda"):
        model = WhisperForConditionalGeneration(config).bfloat16().eval()
    model.save_pretrained(folder)
    processor.save_pretrained(folder)
    shutil.copy(whisper / "generation_config.json", folder)
    model.generation_config = model.generation_config.from_pretrained(whisper)

    # Ingot cuts its windows at the pauses.
    window = np.pad(np.random.default_rng(0).normal(0, 0.1, 29 * 16000), (0, 4000))
    soundfile.write(folder / "sound.wav", np.tile(window, WINDOWS), 16000)
    line = ["transcribe", folder, folder / "sound.wav", "--language", "en", "--batch", WINDOWS]
    ours = ingot(*line, "--device", "cuda", "--dtype", "bf16")["seconds"]

    def transcribe() -> None:
        options = {"sampling_rate": 16000, "return_tensors": "pt", "device": "cuda"}
        features = processor([window] * WINDOWS, **options).input_features.cuda().bfloat16()
        model.generate(features, language="en", max_new_tokens=TOKENS - 4).cpu()

    return ours, seconds_of(transcribe)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("embedder", type=Path, help="the folder of a sentence-transformers model")
    parser.add_argument("whisper", type=Path, help="the folder of any Whisper, for its tokenizer")
    parser.add_argument("text", type=Path, help="where the words come from")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        figures = {
            "Embedding": embedding(options.embedder, options.text, Path(folder)),
            "Transcribing": transcribing(options.whisper, Path(folder)),
        }
    rows = [[name, f"{a:.3f}", f"{b:.3f}", f"{b / a:.2f}"] for name, (a, b) in figures.items()]
    print_table(["", "Ingot, s", "Peer, s", "ratio of rates"], rows)


if __name__ == "__main__":
    main()
