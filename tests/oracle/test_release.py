"""What commit 1e2f163 computed and stored. tests/fixtures/README.md says how it was recorded.

Run as a program, with INGOT_BIN_DIR at a build of some commit, this records that one.
"""

import hashlib
import json
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from support import ROOT, ingot_logits, random_gpt2, run

from families import VARIANTS, random_model

RECORD = ROOT / "tests/fixtures/release-1e2f163"
FAMILIES = ["gpt2", *VARIANTS]
IDS = [(index * 7) % 40 for index in range(12)]
# Between them they number the moments of every kind of parameter.
RUNS = {
    "adamw": ("lfm2", ["--optimizer", "adamw"]),
    "sgd": ("gpt2", ["--optimizer", "sgd"]),
    "muon": ("qwen3", ["--optimizer", "muon"]),
    "adapter": ("lfm2", ["--lora", 2]),
}


def written_by(record: Path, family: str, folder: Path) -> dict[str, str]:
    """The hashes of the files that `convert` makes, apart from the tokenizer's."""
    run("convert", record / family, folder / "f32.gguf", "--type", "f32")
    run("convert", folder / "f32.gguf", folder, "--type", "f16")
    names = ["f32.gguf", "config.json", "model.safetensors"]
    return {name: hashlib.sha256((folder / name).read_bytes()).hexdigest() for name in names}


def train(record: Path, name: str, out: Path, steps: int, *flags: object) -> np.ndarray:
    """The logits of what the run leaves."""
    family, own = RUNS[name]
    base = shutil.copytree(record / family, out.with_suffix(".base"))
    shutil.copy(record / "tokens/tokenizer.json", base)
    settings = ["--context", 8, "--batch", 2, "--schedule", "constant", "--warmup", 0, "--lr", 0.01]
    settings += ["--dropout", 0.1, "--steps", steps, "--device", "cpu", *own, *flags]
    run("train", "--from", base, "--data", record / "tokens", "--out", out, *settings)
    logits = (
        ingot_logits(base, IDS, "cpu", "--adapter", out)
        if name == "adapter"
        else ingot_logits(out, IDS)
    )
    shutil.rmtree(base)
    return logits


def assert_close(actual: np.ndarray, name: str, limit: float) -> None:
    expected = np.load(RECORD / "logits.npz")[name]
    assert np.abs(actual - expected).max() <= limit * np.abs(expected).max()


@pytest.mark.parametrize("family", FAMILIES)
def test_a_family_gives_the_same_logits(family: str) -> None:
    assert_close(ingot_logits(RECORD / family, IDS), family, 1e-5)
    assert_close(ingot_logits(RECORD / family, IDS, "cpu", "--cached"), family, 1e-5)


@pytest.mark.parametrize("family", FAMILIES)
def test_a_family_is_written_in_the_same_bytes(family: str, tmp_path: Path) -> None:
    expected = json.loads((RECORD / "hashes.json").read_text())[family]
    assert written_by(RECORD, family, tmp_path) == expected


@pytest.mark.parametrize("name", RUNS)
def test_a_checkpoint_resumes_to_the_same_model(name: str, tmp_path: Path) -> None:
    out = shutil.copytree(RECORD / name, tmp_path / "run")
    # Another processor may round differently.
    assert_close(train(RECORD, name, out, 10, "--resume"), name, 1e-4)


def record_into(record: Path, scratch: Path) -> None:
    run("prepare", "--data", ROOT / "tests/fixtures/text.txt", "--out", record / "tokens")
    logits, hashes = {}, {}
    for family in FAMILIES:
        if family == "gpt2":
            model = random_gpt2(vocab_size=40, n_embd=8, n_inner=32, n_positions=16)
        else:
            sizes = {"hidden_size": 8, "intermediate_size": 32, "head_dim": 4}
            model = random_model(family, vocab_size=40, **sizes)
        model.save_pretrained(scratch / family)
        run("convert", scratch / family, record / family, "--type", "f16")
        logits[family] = ingot_logits(record / family, IDS)
        hashes[family] = written_by(record, family, scratch / family)
    for name in RUNS:
        train(record, name, record / name, 5)
        (record / name / "loss.svg").unlink()
        logits[name] = train(
            record, name, shutil.copytree(record / name, scratch / name), 10, "--resume"
        )
    np.savez_compressed(record / "logits.npz", **logits)
    (record / "hashes.json").write_text(json.dumps(hashes, indent=2) + "\n")


if __name__ == "__main__":
    record_into(Path(sys.argv[1]), Path(sys.argv[2]))
