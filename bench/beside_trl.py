"""Times a step of GRPO in Ingot and in TRL with vLLM, at Qwen3 0.6B's shape with random weights."""

import argparse
import csv
import json
import random
import statistics
import tempfile
from pathlib import Path

from peer_process import Peer
from shapes import random_folder
from support import ingot, print_table

RANK, PROMPTS, REPLIES, MAX_TOKENS, BATCH = 16, 16, 8, 256, 32
PROMPT_TOKENS = 64


def write_task(folder: Path, model: str) -> tuple[Path, Path]:
    """The model, whose replies hardly ever end before their limit, and prompts for it."""
    path = random_folder(folder, model)
    end = chr(0x10000)
    settings = {"tokenizer_class": "PreTrainedTokenizerFast", "eos_token": end, "pad_token": end}
    (path / "tokenizer_config.json").write_text(json.dumps(settings))
    draws = random.Random(0)
    characters = [chr(0x10000 + id_) for id_ in range(1000, 30000)]
    prompts = ("".join(draws.choices(characters, k=PROMPT_TOKENS)) for _ in range(16 * PROMPTS))
    data = folder / "prompts.jsonl"
    data.write_text("".join(json.dumps({"prompt": it}) + "\n" for it in prompts))
    return path, data


def start_trl(model: Path, data: Path, *flags: str) -> Peer:
    return Peer("trl_steps.py", model, data, RANK, PROMPTS, REPLIES, MAX_TOKENS, BATCH, *flags)


def ingot_seconds(model: Path, data: Path, flags: list[str]) -> float:
    """The median, after two steps to warm up."""
    with tempfile.TemporaryDirectory() as temporary:
        line = ["train", "--from", model, "--data", data, "--out", temporary, "--lora", RANK]
        line += ["--objective", "grpo", "--reward", "pattern:^[\U00010000-\U00022000]"]
        line += ["--prompts", PROMPTS, "--replies", REPLIES, "--max-tokens", MAX_TOKENS]
        ingot(*line, "--batch", BATCH, "--steps", 6, "--eval-every", 2, "--eval-tokens", 1, *flags)
        with Path(temporary, "metrics.csv").open() as file:
            records = [it for it in csv.DictReader(file) if int(it["step"]) > 2]
    tokens = PROMPTS * REPLIES * (PROMPT_TOKENS + MAX_TOKENS - 1)
    return statistics.median(tokens / float(it["tokens_per_second"]) for it in records)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other flags go to Ingot.")
    parser.add_argument("--folder", type=Path, help="keeps the files for later runs")
    options, flags = parser.parse_known_args()

    with tempfile.TemporaryDirectory() as temporary:
        task = write_task(options.folder or Path(temporary), "qwen3-0.6b")
        peer = start_trl(*task)
        peer.wait_until_ready()
        theirs, ours = peer.figures(), ingot_seconds(*task, flags)
    row = [f"{ours:.2f}", f"{theirs:.2f}", f"{theirs / ours:.2f}"]
    print_table(["Ingot's step, s", "TRL's", "ratio of rates"], [row])


if __name__ == "__main__":
    main()
