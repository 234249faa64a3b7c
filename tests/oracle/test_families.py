"""Every family gives transformers' logits and gradients, and is saved as transformers reads it."""

import functools
import json
import shutil
import subprocess
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file
from support import BIN_DIR, Floats, edit_json, error_of, ingot_logits, torch_logits
from transformers import AutoModelForCausalLM, GenerationConfig

from families import VARIANTS, VOCABULARY, random_model

IDS = [(index * 37) % VOCABULARY for index in range(70)]

Saved = Callable[[str], Path]


@functools.cache
def expected_logits(variant: str) -> Floats:
    return torch_logits(random_model(variant), IDS)


def assert_close(actual: Any, expected: Any, name: str = "logits") -> None:
    assert actual.shape == expected.shape, name
    assert np.abs(actual - expected).max() <= 1e-4 * np.abs(expected).max(), name


def step_without_learning(model: Path, folder: Path, device: str) -> None:
    """Leaves `gradients/` for IDS in two rows, and the unchanged model in `trained/`."""
    shutil.copytree(model, folder / "model", dirs_exist_ok=True)
    numbers = [2, len(IDS) // 2, 0, *IDS, *IDS[::-1]]
    (folder / "batches.txt").write_text(" ".join(map(str, numbers)))
    program = [str(BIN_DIR / "oracle_steps"), str(folder), device, "f32", "adamw", "own"]
    result = subprocess.run(program, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr


@pytest.mark.parametrize("variant", VARIANTS)
def test_logits_by_prefill_and_token_by_token(saved: Saved, variant: str, device: str) -> None:
    assert_close(ingot_logits(saved(variant), IDS, device), expected_logits(variant))
    assert_close(ingot_logits(saved(variant), IDS, device, "--cached"), expected_logits(variant))


@pytest.mark.parametrize("variant", VARIANTS)
def test_gradients_and_saving(saved: Saved, variant: str, tmp_path: Path) -> None:
    """On the CPU: the op harness compares each device's gradients with the CPU's."""
    step_without_learning(saved(variant), tmp_path, "cpu")
    model = random_model(variant)
    logits = model(torch.tensor(IDS).view(2, -1)).logits
    torch.nn.functional.cross_entropy(logits.flatten(0, 1), torch.tensor(IDS[::-1])).backward()
    gradients = load_file(tmp_path / "gradients/model.safetensors")
    parameters = dict(model.named_parameters())
    assert gradients.keys() == parameters.keys()
    for name, parameter in parameters.items():
        assert_close(gradients[name].numpy(), parameter.grad.numpy(), name)

    loaded = AutoModelForCausalLM.from_pretrained(tmp_path / "trained")
    assert type(loaded) is type(model)
    assert_close(torch_logits(loaded, IDS), expected_logits(variant))
    assert_close(ingot_logits(tmp_path / "trained", IDS), expected_logits(variant))


@pytest.mark.parametrize("variant", VARIANTS)
def test_the_spelling_of_transformers_4(saved: Saved, variant: str, tmp_path: Path) -> None:
    folder = shutil.copytree(saved(variant), tmp_path / "model")
    config = json.loads((folder / "config.json").read_text())
    config.pop("layer_types", None)
    scaling = config.pop("rope_parameters")
    config["rope_theta"] = scaling.pop("rope_theta")
    scaling["type"] = scaling.pop("rope_type")
    config["rope_scaling"] = None if scaling["type"] == "default" else scaling
    if variant == "lfm2":
        config["block_ff_dim"] = config.pop("intermediate_size")
    (folder / "config.json").write_text(json.dumps(config))
    assert_close(ingot_logits(folder, IDS), expected_logits(variant))


def test_a_null_window_is_none_and_stored_frequencies_are_ignored(tmp_path: Path) -> None:
    model = random_model("mistral", sliding_window=None)
    model.config.save_pretrained(tmp_path)
    stored = {"model.layers.0.self_attn.rotary_emb.inv_freq": torch.ones(5)}
    save_file({**model.state_dict(), **stored}, tmp_path / "model.safetensors")
    assert_close(ingot_logits(tmp_path, IDS), torch_logits(model, IDS))


def test_generation_defaults_are_kept(saved: Saved, tmp_path: Path) -> None:
    folder = shutil.copytree(saved("qwen3"), tmp_path / "source")
    settings = {"do_sample": True, "temperature": 0.6, "top_k": 20, "top_p": 0.95}
    edit_json(folder / "config.json", eos_token_id=5)
    edit_json(folder / "generation_config.json", eos_token_id=[7, 5], **settings)
    step_without_learning(folder, tmp_path, "cpu")
    kept = GenerationConfig.from_pretrained(tmp_path / "trained")
    assert kept.eos_token_id == [5, 7]
    assert {name: getattr(kept, name) for name in settings} == settings


@pytest.mark.parametrize(
    ("variant", "changes", "message"),
    [
        ("llama3", {"rope_scaling": {"rope_type": "dynamic", "factor": 2}}, '"dynamic", which'),
        ("llama3", {"rope_parameters": {"type": "longrope"}}, '"longrope", which'),
        ("llama3", {"rope_parameters": {"rope_type": "linear"}}, "factor is missing"),
        ("llama3", {"rope_parameters": {"rope_theta": -1}}, "rope_theta is -1"),
        ("llama3", {"partial_rotary_factor": 0.5}, "partial_rotary_factor is 0.5"),
        ("llama3", {"hidden_act": "xielu"}, '"xielu", which is not implemented'),
        ("llama3", {"num_key_value_heads": 3}, "4 heads cannot share 3"),
        ("llama3", {"num_hidden_layers": 10**6}, "from 1 to 4096"),
        ("llama3", {"attention_bias": True}, "q_proj.bias, which the weights lack"),
        ("llama2", {"mlp_bias": False}, "down_proj.bias, which config.json has no place for"),
        ("qwen2", {"layer_types": ["full_attention", "linear_attention"]}, '"linear_attention"'),
        ("qwen2", {"layer_types": ["full_attention"]}, "one entry for each layer"),
        ("qwen3", {"rope_parameters": {"full_attention": {}}}, "rope_parameters.full_attention"),
        ("qwen3", {"model_type": "rwkv"}, '"rwkv" is not implemented'),
        ("lfm2", {"layer_types": None, "full_attn_idxs": [3]}, "from 0 to 2"),
    ],
    ids=str,
)
def test_what_cannot_be_computed_is_named(
    saved: Saved, variant: str, changes: dict[str, Any], message: str, tmp_path: Path
) -> None:
    folder = shutil.copytree(saved(variant), tmp_path / "model")
    edit_json(folder / "config.json", **changes)
    flags = ["--ids", "1", "--out", tmp_path / "out.npy", "--device", "cpu"]
    assert message in error_of("logits", folder, *flags)
