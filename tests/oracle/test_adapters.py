"""LoRA against PEFT: the same steps, the same files, and the same logits."""

import functools
import json
import subprocess
from pathlib import Path
from typing import Any

import pytest
import torch
from peft import LoraConfig, PeftModel, get_peft_model, get_peft_model_state_dict
from safetensors.torch import load_file, save_file
from support import (
    BIN_DIR,
    edit_json,
    error_of,
    ingot_logits,
    largest_difference,
    random_gpt2,
    run,
    torch_logits,
)

from families import VOCABULARY, random_model

ROWS, CONTEXT, RATE = 2, 12, 1e-3
IDS = [(index * 37) % VOCABULARY for index in range(20)]
BATCHES = torch.randint(VOCABULARY, (10, ROWS, CONTEXT + 1), generator=torch.manual_seed(1))

SETTINGS: dict[str, dict[str, Any]] = {
    "qwen3": {"r": 8, "lora_alpha": 16},
    "gpt2": {"r": 3, "lora_alpha": 5, "use_rslora": True, "fan_in_fan_out": True},
    "lfm2": {"r": 4, "target_modules": ["v_proj", "in_proj", "layers.0.feed_forward.w2"]},
}


def base_of(variant: str) -> Any:
    return random_gpt2() if variant == "gpt2" else random_model(variant)


def adapted(variant: str, **changes: Any) -> Any:
    settings = {"target_modules": "all-linear", **SETTINGS[variant], **changes}
    return get_peft_model(base_of(variant), LoraConfig(**settings))


def save_both(variant: str, folder: Path, **changes: Any) -> Any:
    base_of(variant).save_pretrained(folder / "model")
    model = adapted(variant, **changes)
    model.save_pretrained(folder / "adapter", save_embedding_layers=False)
    return model


@functools.cache
def train_with_peft(variant: str) -> tuple[list[float], Any]:
    """In f64, with the settings that StepOptions defaults to."""
    model = adapted(variant).double()
    parameters = [parameter for parameter in model.parameters() if parameter.requires_grad]
    optimizer = torch.optim.AdamW(parameters, RATE, betas=(0.9, 0.99), weight_decay=0.1)
    losses = []
    for ids in BATCHES:
        optimizer.zero_grad()
        logits = model(ids[:, :-1]).logits
        loss = torch.nn.functional.cross_entropy(logits.flatten(0, 1), ids[:, 1:].flatten())
        loss.backward()
        torch.nn.utils.clip_grad_norm_(parameters, 1.0)
        optimizer.step()
        losses.append(loss.item())
    return losses, model


def check_ten_steps(variant: str, folder: Path, device: str) -> None:
    save_both(variant, folder)
    numbers: list[float] = [ROWS, CONTEXT]
    for ids in BATCHES:
        numbers += [RATE, *ids[:, :-1].flatten().tolist(), *ids[:, 1:].flatten().tolist()]
    (folder / "batches.txt").write_text(" ".join(map(str, numbers)))
    program = [str(BIN_DIR / "oracle_steps"), str(folder), device, "f32", "adamw", "own"]
    result = subprocess.run(program, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr

    expected_losses, expected = train_with_peft(variant)
    losses = [float(line.split()[0]) for line in result.stdout.splitlines()]
    assert losses == pytest.approx(expected_losses, rel=1e-4)
    weights = load_file(folder / "trained/adapter_model.safetensors")
    expected_weights = get_peft_model_state_dict(expected, save_embedding_layers=False)
    assert weights.keys() == expected_weights.keys()
    for name, weight in expected_weights.items():
        assert (weights[name] - weight).norm() <= 1e-4 * weight.norm(), name

    loaded = PeftModel.from_pretrained(base_of(variant), folder / "trained")
    assert get_peft_model_state_dict(loaded, save_embedding_layers=False).keys() == weights.keys()
    assert largest_difference(torch_logits(loaded, IDS), torch_logits(expected, IDS)) < 1e-3


def test_ten_steps_match_on_every_device(tmp_path: Path, device: str) -> None:
    check_ten_steps("qwen3", tmp_path, device)


@pytest.mark.parametrize("variant", ["gpt2", "lfm2"])
def test_ten_steps_match_with_other_settings(tmp_path: Path, variant: str) -> None:
    check_ten_steps(variant, tmp_path, "cpu")


@pytest.mark.parametrize("variant", SETTINGS)
def test_an_adapter_of_peft_gives_its_logits(tmp_path: Path, variant: str) -> None:
    expected = torch_logits(save_both(variant, tmp_path, init_lora_weights=False), IDS)
    logits = ingot_logits(tmp_path / "model", IDS, "cpu", "--adapter", tmp_path / "adapter")
    assert largest_difference(logits, expected) < 1e-4
    assert largest_difference(ingot_logits(tmp_path / "model", IDS), expected) > 0.1
    run("convert", tmp_path / "model", tmp_path / "merged", "--adapter", tmp_path / "adapter")
    assert largest_difference(ingot_logits(tmp_path / "merged", IDS), expected) < 1e-4


def test_other_variants_and_other_models_are_refused_by_name(tmp_path: Path) -> None:
    save_both("qwen3", tmp_path)
    flags = ["--adapter", tmp_path / "adapter", "--ids", 1, "--out", tmp_path / "out.npy"]
    command = ["logits", tmp_path / "model", "--device", "cpu", *flags]
    path = tmp_path / "adapter/adapter_config.json"
    original = path.read_text()
    changes = {
        "peft_type": "IA3",
        "bias": "all",
        "lora_bias": True,
        "rank_pattern": {"q_proj": 0},
        "trainable_token_indices": [1],
        "init_lora_weights": "pissa",
        "alora_invocation_tokens": [1],
        "r": 10**9,
    }
    for key, value in changes.items():
        path.write_text(json.dumps({**json.loads(original), key: value}))
        assert f"adapter_config.json: {key}" in error_of(*command)
    edit_json(path, r=4)
    assert "is [8, 128], but this model and rank call for [4, 128]" in error_of(*command)

    path.write_text(original)
    path = tmp_path / "adapter/adapter_model.safetensors"
    weights = {name: weight.clone() for name, weight in load_file(path).items()}
    save_file({**weights, "base_model.model.score.lora_A.weight": torch.ones(8, 64)}, path)
    assert "score.lora_A.weight adapts none" in error_of(*command)
    del weights["base_model.model.model.layers.1.mlp.up_proj.lora_B.weight"]
    save_file(weights, path)
    assert "lacks the tensor layers.1.mlp.up_proj.lora_B.weight" in error_of(*command)
