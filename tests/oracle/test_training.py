"""Training against PyTorch, from the same weights and batches."""

import functools
import math
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from unittest import mock

import pytest
import torch
from safetensors.torch import load_file
from support import (
    BIN_DIR,
    ingot_ids,
    ingot_logits,
    largest_difference,
    random_gpt2,
    run_json,
    torch_logits,
)
from transformers import AutoModelForCausalLM, AutoTokenizer

ROWS, CONTEXT = 3, 80
LEARNING_RATES = [1e-3 * (1 - step / 20) for step in range(10)]
IGNORED = -100


@dataclass
class Training:
    gradients: dict[str, Any]
    weights: dict[str, Any]
    losses: Any
    norms: Any


def batches() -> list[tuple[Any, Any]]:
    generator = torch.Generator().manual_seed(1)
    ids = torch.randint(211, (len(LEARNING_RATES), ROWS, CONTEXT + 1), generator=generator)
    targets = ids[..., 1:].clone()
    targets[:, 0, :7] = IGNORED
    return list(zip(ids[..., :-1], targets, strict=True))


@functools.cache
def train_with_torch(tied: bool, optimizer: str = "adamw") -> Training:
    """In f64, with the settings that StepOptions defaults to."""
    model = random_gpt2(tie_word_embeddings=tied).double()
    parameters = dict(model.named_parameters())
    for_muon = [
        p for name, p in parameters.items() if optimizer == "muon" and ".h." in name and p.dim() > 1
    ]
    others = [p for p in parameters.values() if not any(p is matrix for matrix in for_muon)]
    groups = [
        {"params": [p for p in others if p.dim() > 1], "weight_decay": 0.1},
        {"params": [p for p in others if p.dim() == 1], "weight_decay": 0.0},
    ]
    optimizers = [torch.optim.AdamW(groups, betas=(0.9, 0.99))]
    if for_muon:
        optimizers.append(torch.optim.Muon(for_muon, adjust_lr_fn="match_rms_adamw"))
    gradients: dict[str, Any] = {}
    results = []
    for rate, (inputs, targets) in zip(LEARNING_RATES, batches(), strict=True):
        model.zero_grad()
        loss = torch.nn.functional.cross_entropy(
            model(inputs).logits.flatten(0, 1), targets.flatten()
        )
        loss.backward()
        gradients = gradients or {name: p.grad.clone() for name, p in parameters.items()}
        results.append(
            [loss.item(), torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0).item()]
        )
        for each in optimizers:
            for group in each.param_groups:
                group["lr"] = rate
            # Muon would round to bf16, whatever the parameters' type.
            with mock.patch.object(torch.Tensor, "bfloat16", torch.Tensor.clone):
                each.step()
    weights = {name: p.detach() for name, p in parameters.items()}
    return Training(gradients, weights, *torch.tensor(results, dtype=torch.float64).T)


def train_with_ingot(
    folder: Path, tied: bool, device: str, dtype: str, optimizer: str = "adamw", limits: str = "own"
) -> Training:
    random_gpt2(tie_word_embeddings=tied).save_pretrained(folder / "model")
    numbers: list[float] = [ROWS, CONTEXT]
    for rate, (inputs, targets) in zip(LEARNING_RATES, batches(), strict=True):
        numbers += [rate, *inputs.flatten().tolist(), *targets.flatten().tolist()]
    (folder / "batches.txt").write_text(" ".join(map(str, numbers)))

    program = [str(BIN_DIR / "oracle_steps"), str(folder), device, dtype, optimizer, limits]
    result = subprocess.run(program, capture_output=True, text=True)
    if dtype != "f32" and "cannot compute in" in result.stderr:
        pytest.skip(result.stderr.strip())
    assert result.returncode == 0, result.stderr
    results = [[float(word) for word in line.split()] for line in result.stdout.splitlines()]
    return Training(
        load_file(folder / "gradients/model.safetensors"),
        load_file(folder / "trained/model.safetensors"),
        *torch.tensor(results, dtype=torch.float64).T,
    )


def relative_error(actual: Any, expected: Any) -> float:
    assert actual.shape == expected.shape
    return float(((actual - expected).norm() / expected.norm()).nan_to_num(math.inf))


def without_key_biases(weights: dict[str, Any]) -> dict[str, Any]:
    """Softmax ignores a shift of all its scores, so the keys' bias has a gradient of exactly 0.
    Adam scales that gradient's rounding errors up into steps, which change no output."""
    return {
        name: value.view(3, -1)[::2] if name.endswith("c_attn.bias") else value
        for name, value in weights.items()
    }


def worst_errors(actual: Training, expected: Training) -> dict[str, float]:
    def worst(ours: dict[str, Any], theirs: dict[str, Any]) -> float:
        assert ours.keys() == theirs.keys()
        return max(relative_error(ours[name], theirs[name]) for name in theirs)

    return {
        "gradients": worst(actual.gradients, expected.gradients),
        "weights": worst(without_key_biases(actual.weights), without_key_biases(expected.weights)),
        "losses": max(map(relative_error, actual.losses, expected.losses)),
        "norms": max(map(relative_error, actual.norms, expected.norms)),
    }


@pytest.mark.parametrize("tied", [True, False], ids=["tied", "untied"])
def test_every_gradient_and_ten_adamw_steps(tmp_path: Path, tied: bool, device: str) -> None:
    errors = worst_errors(train_with_ingot(tmp_path, tied, device, "f32"), train_with_torch(tied))
    print(device, errors)
    assert max(errors.values()) <= 1e-4, errors


def test_the_same_under_webgpus_default_limits(tmp_path: Path, device: str) -> None:
    training = train_with_ingot(tmp_path, True, device, "f32", limits="default")
    errors = worst_errors(training, train_with_torch(True))
    print(device, "default limits", errors)
    assert max(errors.values()) <= 1e-4, errors


def test_ten_muon_steps(tmp_path: Path, device: str) -> None:
    ours = train_with_ingot(tmp_path, True, device, "f32", "muon")
    errors = worst_errors(ours, train_with_torch(True, "muon"))
    print(device, errors)
    assert max(errors.values()) <= 1e-4, errors


@pytest.mark.parametrize(("dtype", "unit_roundoff"), [("bf16", 2**-8), ("f16", 2**-11)])
def test_16_bit_training(tmp_path: Path, dtype: str, unit_roundoff: float, device: str) -> None:
    # A layer rounds about 16 tensors on the way forward, weights included, and as many on the way
    # back. With two layers and the two ends, that is about 72 independent errors.
    bound = math.sqrt(72) * unit_roundoff
    errors = worst_errors(train_with_ingot(tmp_path, True, device, dtype), train_with_torch(True))
    print(device, dtype, errors)
    assert max(errors.values()) <= bound, errors


def assert_transformers_agrees(folder: Path, text: str, context: int) -> None:
    model, report = AutoModelForCausalLM.from_pretrained(folder, output_loading_info=True)
    assert not any(report.values()), report
    tokenizer = AutoTokenizer.from_pretrained(folder)
    ids = tokenizer.encode(text)
    assert ids == ingot_ids(folder, text)
    assert tokenizer.decode(ids) == text
    ours, theirs = ingot_logits(folder, ids[:context]), torch_logits(model, ids[:context])
    print(f"largest difference in logits {largest_difference(ours, theirs):.2e}")
    assert largest_difference(ours, theirs) <= 1e-4


def test_transformers_loads_a_model_of_many_scripts(
    small_run: list[object], tmp_path: Path
) -> None:
    text = 'Grüße, "мир" \\ 世界 🙂 <|endoftext|> e\u0301 \r.\n\t' * 20
    (tmp_path / "text").write_bytes(text.encode())
    run_json(*small_run, "--data", tmp_path / "text", "--out", tmp_path / "out", "--steps", 20)
    assert_transformers_agrees(tmp_path / "out", text, 16)


def test_eval_gives_the_loss_that_torch_does(
    character_model: Path, prose: Path, device: str
) -> None:
    model = AutoModelForCausalLM.from_pretrained(character_model)
    ids = torch.tensor(ingot_ids(character_model, prose.read_text()))
    with torch.no_grad():
        logits = torch.cat([model(window[None]).logits[0] for window in ids[:-1].split(16)])
    loss = torch.nn.functional.cross_entropy(logits, ids[1:]).item()

    result = run_json(
        "eval", character_model, "--data", prose, "--device", device, "--dtype", "f32"
    )
    assert result["tokens"] == len(ids) - 1
    assert result["loss"] == pytest.approx(loss, rel=1e-5)
    assert result["perplexity"] == pytest.approx(math.exp(loss), rel=1e-4)


@pytest.mark.slow
def test_char_tiny_reaches_1_92(shakespeare: Path, tmp_path: Path) -> None:
    flags = ["--preset", "char-tiny", "--device", "cpu"]
    result = run_json("train", "--data", shakespeare, "--out", tmp_path, *flags)
    print(result)
    assert result["steps"] == 2000
    assert result["best_val_loss"] <= 1.92
    assert_transformers_agrees(tmp_path, shakespeare.read_text(), 64)
