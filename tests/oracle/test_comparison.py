"""`eval --against`, beside the same sums in f64."""

import json
import shutil
from pathlib import Path
from typing import Any

import pytest
import torch
from support import error_of, ingot_ids, run, run_json
from text_support import family_tokenizer, save
from transformers import AutoModelForCausalLM

from families import random_model

CONTEXT = 100
# Its rows are padded beyond the tokenizer's, and so wide that a batch's logits come in two pieces.
SHAPE = {"vocab_size": 70_000, "initializer_range": 0.2}
EXACT = ["--context", CONTEXT, "--dtype", "f32"]


@pytest.fixture(scope="module")
def pair(tmp_path_factory: pytest.TempPathFactory) -> tuple[Path, Path]:
    """A model, and the reference that it is a noisy copy of."""
    model = random_model("llama3", **SHAPE)
    folders = tmp_path_factory.mktemp("model"), tmp_path_factory.mktemp("reference")
    for folder in reversed(folders):
        model.save_pretrained(folder)
        save(family_tokenizer("gpt2"), folder)
        for parameter in model.parameters():
            parameter.data += 0.01 * torch.randn_like(parameter)
    return folders


@pytest.fixture(scope="module")
def text(pair: tuple[Path, Path], prose: Path, tmp_path_factory: pytest.TempPathFactory) -> Path:
    path = tmp_path_factory.mktemp("text") / "text.txt"
    path.write_text(prose.read_text()[:1100])
    assert 3 * CONTEXT < len(ingot_ids(pair[0], path.read_text())) < 5 * CONTEXT
    return path


def expected_for(pair: tuple[Path, Path], rows: list[tuple[list[int], int]]) -> dict[str, Any]:
    """Each row is some ids, and how many of the last are scored."""
    models = [AutoModelForCausalLM.from_pretrained(it, dtype=torch.float64) for it in pair]
    columns = []
    for ids, count in rows:
        with torch.no_grad():
            q, p = (
                it(torch.tensor([ids[:-1]])).logits[0, -count:].log_softmax(-1) for it in models
            )
        losses = [-it[range(count), ids[-count:]] for it in (q, p)]
        same = q.argmax(-1) == p.argmax(-1)
        columns.append(torch.stack([*losses, (p.exp() * (p - q)).sum(-1), same]))
    means = torch.cat(columns, 1).mean(1).tolist()
    names = ["loss", "reference_loss", "kl_divergence", "same_top_token"]
    return {**dict(zip(names, means, strict=True)), "tokens": sum(count for _, count in rows)}


def assert_matches(result: dict[str, Any], expected: dict[str, Any]) -> None:
    result = {**result, "reference_loss": result["reference"]["loss"]}
    assert {name: result[name] for name in expected} == pytest.approx(expected, rel=1e-4)


def test_a_text(pair: tuple[Path, Path], text: Path) -> None:
    ids = ingot_ids(pair[0], text.read_text())
    windows = [ids[start : start + CONTEXT + 1] for start in range(0, len(ids) - 1, CONTEXT)]
    expected = expected_for(pair, [(it, len(it) - 1) for it in windows])
    assert 0.2 < expected["same_top_token"] < 0.9
    line = ["eval", pair[0], "--data", text, "--device", "cpu", *EXACT]
    result = run_json(*line, "--against", pair[1], "--batch", 3)
    assert_matches(result, expected)
    alone = run_json(*line)
    assert {name: result[name] for name in alone} == pytest.approx(alone, rel=1e-5)


def test_only_the_replies_of_examples(pair: tuple[Path, Path], device: str, tmp_path: Path) -> None:
    records = [("The Work", " is licensed"), ("You may", " reproduce and distribute copies")]
    lines = [json.dumps({"prompt": prompt, "completion": reply}) for prompt, reply in records]
    (tmp_path / "examples.jsonl").write_text("\n".join(lines))
    rows = [
        (ingot_ids(pair[0], f"{prompt}{reply}</s>"), len(ingot_ids(pair[0], f"{reply}</s>")))
        for prompt, reply in records
    ]
    line = ["eval", pair[0], "--against", pair[1], "--data", tmp_path / "examples.jsonl"]
    result = run_json(*line, "--device", device, "--dtype", "f32", "--context", 32)
    assert_matches(result, expected_for(pair, rows))


def test_what_a_gguf_has_lost(character_model: Path, prose: Path, tmp_path: Path) -> None:
    line = ["eval", "--against", character_model, "--data", prose, "--device", "cpu"]
    results = []
    for kind in ["f32", "q8_0", "q4_0"]:
        run("convert", character_model, tmp_path / "model.gguf", "--type", kind)
        results.append(run_json(*line, tmp_path / "model.gguf"))
    exact, fine, coarse = results
    assert 0 == exact["kl_divergence"] < fine["kl_divergence"] < coarse["kl_divergence"]
    assert 1 == exact["same_top_token"] > fine["same_top_token"] > coarse["same_top_token"]
    shown = run(*line, tmp_path / "model.gguf").stdout
    assert f"KL divergence {coarse['kl_divergence']:.6f}  same top token" in shown
    assert f"perplexity {coarse['reference']['perplexity']:.3f}" in shown


def test_a_gguf_s_padding_is_no_other_vocabulary(pair: tuple[Path, Path], tmp_path: Path) -> None:
    run("convert", pair[0], tmp_path / "model.gguf")
    (tmp_path / "text").write_text("The Work is licensed.")
    line = ["eval", tmp_path / "model.gguf", "--against", pair[0], "--data", tmp_path / "text"]
    assert run_json(*line, "--device", "cpu")["same_top_token"] == 1


def test_other_vocabularies_are_refused(
    pair: tuple[Path, Path], character_model: Path, prose: Path, tmp_path: Path
) -> None:
    line = ["eval", pair[0], "--data", prose, "--against"]
    assert f"has 70000 tokens and {character_model} has" in error_of(*line, character_model)
    shutil.copy(pair[0] / "config.json", tmp_path)
    save(family_tokenizer("llama2"), tmp_path)
    assert "needs the same vocabulary, but token 0 is" in error_of(*line, tmp_path)
