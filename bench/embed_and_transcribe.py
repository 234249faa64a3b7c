"""Times embedding beside sentence-transformers, and Whisper beside transformers, in bf16."""

import argparse
import random
import shutil
import statistics
import subprocess
import tempfile
import timeit
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import soundfile
import torch
from sentence_transformers import SentenceTransformer
from support import BIN_DIR, print_table
from transformers import WhisperConfig, WhisperForConditionalGeneration, WhisperProcessor

TEXTS, WINDOWS, TOKENS = 10_000, 32, 128
TURBO = {"d_model": 1280, "num_mel_bins": 128, "encoder_layers": 32, "decoder_layers": 4}
TURBO |= {f"{side}_attention_heads": 20 for side in ("encoder", "decoder")}
TURBO |= {f"{side}_ffn_dim": 5120 for side in ("encoder", "decoder")}


@dataclass(frozen=True)
class Contest:
    """What bench_warm is given, and the peer's ways to do the same, of which the fastest counts."""

    model: Path
    file: Path
    ways: list[Callable[[], object]]

    def warm_up(self) -> None:
        for way in 2 * self.ways:
            way()

    def row(self, name: str) -> list[str]:
        times = subprocess.check_output([BIN_DIR / "bench_warm", self.model, self.file]).split()
        first, ours = float(times[0]), statistics.median(map(float, times[1:]))
        each = [statistics.median(timeit.repeat(way, number=1, repeat=3)) for way in self.ways]
        theirs = ", ".join(f"{it:.3f}" for it in each)
        return [name, f"{first:.3f}", f"{ours:.3f}", theirs, f"{min(each) / ours:.2f}"]


def embedding(model: Path, text: Path, folder: Path) -> Contest:
    """Texts of 4 to 200 words, tokenizing included."""
    dice, words = random.Random(0), text.read_text().split()
    texts = [" ".join(dice.choices(words, k=int(4 * 50 ** dice.random()))) for _ in range(TEXTS)]
    (folder / "texts").write_text("\n".join(texts))
    plain, compiled = (
        SentenceTransformer(str(model), device="cuda").to(torch.bfloat16) for _ in range(2)
    )
    # It calls `forward` by name, and so would pass over a compiled module.
    compiled[0].auto_model.forward = torch.compile(compiled[0].auto_model.forward, dynamic=True)
    ways: list[Callable[[], object]] = [
        partial(peer.encode, texts, batch_size=size)
        for peer, size in [(plain, 1024), (compiled, 256), (compiled, 1024)]
    ]
    return Contest(model, folder / "texts", ways)


def transcribing(whisper: Path, folder: Path) -> Contest:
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

    def transcribe(cache: str) -> None:
        options = {"sampling_rate": 16000, "return_tensors": "pt", "device": "cuda"}
        features = processor([window] * WINDOWS, **options).input_features.cuda().bfloat16()
        model.generate(
            features, language="en", max_new_tokens=TOKENS - 4, cache_implementation=cache
        ).cpu()

    # With a static cache it compiles the decoder, and replays it as a CUDA graph.
    return Contest(
        folder, folder / "sound.wav", [partial(transcribe, it) for it in ("dynamic", "static")]
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("embedder", type=Path, help="the folder of a sentence-transformers model")
    parser.add_argument("whisper", type=Path, help="the folder of any Whisper, for its tokenizer")
    parser.add_argument("text", type=Path, help="where the words come from")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        contests = {
            "Embedding": embedding(options.embedder, options.text, Path(folder)),
            "Transcribing": transcribing(options.whisper, Path(folder)),
        }
        for contest in contests.values():
            contest.warm_up()
        rows = [contest.row(name) for name, contest in contests.items()]
    print_table(["", "Ingot's first run, s", "Ingot, s", "Peer, s", "ratio of rates"], rows)


if __name__ == "__main__":
    main()
