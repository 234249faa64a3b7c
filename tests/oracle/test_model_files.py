"""Every way in which a GPT-2 folder is laid out gives transformers' logits, or a clear error."""

import shutil
from pathlib import Path
from typing import Any

import pytest
import torch
from safetensors.torch import load_file, save_file
from support import (
    error_of,
    ingot_logits,
    largest_difference,
    random_gpt2,
    run_json,
    torch_logits,
)
from transformers import AutoModelForCausalLM

IDS = [(index * 37) % 61 for index in range(16)]


def assert_same_logits(folder: Path, model: Any, device: str = "cpu") -> None:
    assert largest_difference(ingot_logits(folder, IDS, device), torch_logits(model, IDS)) < 1e-4


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"tie_word_embeddings": False},
        {"n_inner": 100, "n_embd": 60, "n_head": 3, "layer_norm_epsilon": 1e-2},
        {"reorder_and_upcast_attn": True},
        *({"activation_function": name} for name in ["gelu", "relu", "leaky_relu", "silu"]),
    ],
    ids=str,
)
def test_config_settings(tmp_path: Path, settings: dict[str, object], device: str) -> None:
    model = random_gpt2(**settings)
    model.save_pretrained(tmp_path)
    assert_same_logits(tmp_path, model, device)


def test_names_without_the_prefix_and_stored_masks(tmp_path: Path) -> None:
    model = random_gpt2()
    model.config.save_pretrained(tmp_path)
    masks = {
        "h.0.attn.bias": torch.ones(1, 1, 96, 96, dtype=torch.bool).tril(),
        "h.0.attn.masked_bias": torch.tensor(-1e4),
    }
    save_file({**model.transformer.state_dict(), **masks}, tmp_path / "model.safetensors")
    assert_same_logits(tmp_path, model)


@pytest.mark.parametrize("dropped", [None, "lm_head.weight", "transformer.wte.weight"])
def test_a_tied_weight_stored_under_either_name_or_both(
    tmp_path: Path, dropped: str | None
) -> None:
    model = random_gpt2()
    model.config.save_pretrained(tmp_path)
    weights = {name: value.clone() for name, value in model.state_dict().items() if name != dropped}
    save_file(weights, tmp_path / "model.safetensors")
    assert_same_logits(tmp_path, model)
    assert run_json("inspect", tmp_path)["parameters"] == model.num_parameters()


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=str)
def test_shards_of_16_bit_weights(tmp_path: Path, dtype: Any) -> None:
    model = random_gpt2().to(dtype)
    model.save_pretrained(tmp_path, max_shard_size="200KB")
    shards = sorted(tmp_path.glob("model-*.safetensors"))
    assert len(shards) > 2
    assert_same_logits(tmp_path, model.float())
    shards[1].unlink()
    assert f"has no {shards[1].name}" in error_of("inspect", tmp_path)


def test_placeholder_biases_count_once_they_are_trained(
    character_model: Path, tmp_path: Path
) -> None:
    assert run_json("inspect", character_model)["config"]["biases"] is False
    model = AutoModelForCausalLM.from_pretrained(character_model)
    with torch.no_grad():
        model.transformer.h[0].mlp.c_fc.bias += 0.5
    model.save_pretrained(tmp_path)
    assert '"ingot_biases": false' in (tmp_path / "config.json").read_text()
    assert_same_logits(tmp_path, model)


@pytest.mark.parametrize("name", ["config.json", "model.safetensors", "tokenizer.json"])
def test_a_missing_or_truncated_file_is_named(
    character_model: Path, tmp_path: Path, name: str
) -> None:
    folder = shutil.copytree(character_model, tmp_path / "model")
    contents = (folder / name).read_bytes()
    (folder / name).write_bytes(contents[: len(contents) // 2])
    assert name in error_of("run", folder, "--device", "cpu")
    (folder / name).unlink()
    message = error_of("run", folder, "--device", "cpu")
    assert "has no" in message
    assert name in message


def test_weights_of_another_type_are_refused(tmp_path: Path) -> None:
    random_gpt2().save_pretrained(tmp_path)
    path = tmp_path / "model.safetensors"
    save_file({name: value.to(torch.int8) for name, value in load_file(path).items()}, path)
    assert "is I8" in error_of("logits", tmp_path, "--ids", "1", "--out", tmp_path / "out.npy")
