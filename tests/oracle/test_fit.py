"""What `inspect` says of a model and a device's memory."""

import json
import math
from pathlib import Path
from typing import Any

import pytest
import torch
from support import error_of, run, run_json
from transformers import LlamaConfig, LlamaForCausalLM

WIDTH = 1024


def hollow_model(folder: Path, **settings: Any) -> int:
    """Saves one layer in bf16, as a file that takes no room on the disk. Returns its bytes."""
    shape = {"hidden_size": WIDTH, "num_attention_heads": 8, "num_hidden_layers": 1}
    config = LlamaConfig(**{**shape, "vocab_size": 256, "intermediate_size": 256, **settings})
    config.save_pretrained(folder)
    with torch.device("meta"):
        tensors = LlamaForCausalLM(config).state_dict()
    header, end = {}, 0
    for name, tensor in tensors.items():
        offsets = [end, end := end + 2 * tensor.numel()]
        header[name] = {"dtype": "BF16", "shape": tensor.shape, "data_offsets": offsets}
    text = json.dumps(header).encode()
    with (folder / "model.safetensors").open("wb") as file:
        file.write(len(text).to_bytes(8, "little") + text)
        file.truncate(file.tell() + end)
    return end


def fit_of(model: Path, *flags: object) -> Any:
    return run_json("inspect", model, "--device", "cpu", *flags)["fit"]


@pytest.fixture
def free_bytes(character_model: Path) -> int:
    return int(fit_of(character_model)["free_bytes"])


def test_a_small_model_fits(character_model: Path, device: str) -> None:
    result = run_json("inspect", character_model, "--device", device, "--dtype", "f32")
    fit = result["fit"]
    assert fit["device"].startswith(device)
    # WebGPU does not say what a GPU has free.
    is_unknown = device == "webgpu" and fit["free_bytes"] is None
    assert (fit["fits"], fit["context"]) == ((None, None) if is_unknown else (True, 16))
    assert fit["types_that_fit"] == []
    assert fit["weight_bytes"] == result["weight_bytes"]
    assert 16 * fit["kv_cache_bytes_per_token"] == result["kv_cache_bytes"]


def test_a_long_context_fits_in_part(tmp_path: Path) -> None:
    hollow_model(tmp_path, max_position_embeddings=2**24, num_hidden_layers=32)
    fit = fit_of(tmp_path)
    assert fit["kv_cache_bytes_per_token"] == 32 * 2 * WIDTH * 4
    room = 0.8 * (fit["free_bytes"] - fit["weight_bytes"])
    assert (fit["fits"], fit["context"]) == (True, room // fit["kv_cache_bytes_per_token"])
    assert "of its context of 16777216 tokens" in run("inspect", tmp_path, "--device", "cpu").stdout


def of_size(folder: Path, size_bytes: float) -> int:
    inner_width = math.ceil(size_bytes / (64 * 3 * WIDTH * 2) / 256) * 256
    shape = {"intermediate_size": inner_width, "num_hidden_layers": 64}
    return hollow_model(folder, **shape, max_position_embeddings=16)


def test_a_type_that_would_fit_is_named(free_bytes: int, tmp_path: Path) -> None:
    size_bytes = of_size(tmp_path, 2.2 * free_bytes)
    fit = fit_of(tmp_path)
    assert (fit["fits"], fit["context"]) == (False, 0)
    assert fit["weight_bytes"] == pytest.approx(size_bytes, rel=1e-3)
    sizes = {it["type"]: it["weight_bytes"] for it in fit["types_that_fit"]}
    assert list(sizes.values()) == sorted(sizes.values(), reverse=True)
    assert max(sizes.values()) < fit["free_bytes"]
    # Q4_K has 4.5 bits for each weight, and a few of the matrices have more.
    assert 4.5 < 16 * sizes["q4_k_s"] / size_bytes < 4.6
    shown = run("inspect", tmp_path, "--device", "cpu").stdout
    assert "no: the weights take more than is free" in shown
    assert "make it with `ingot convert --type q" in shown


def test_no_type_fits(free_bytes: int, tmp_path: Path) -> None:
    of_size(tmp_path, 20 * free_bytes)
    assert fit_of(tmp_path)["types_that_fit"] == []
    assert "Nor would " in run("inspect", tmp_path, "--device", "cpu").stdout


def test_a_tensor_may_be_too_large_for_a_gpu(device: str, tmp_path: Path) -> None:
    hollow_model(tmp_path, vocab_size=100_000)
    shown = run("inspect", tmp_path, "--device", device, "--default-limits").stdout
    assert ("tokens.weight is over the device's limit of 256" in shown) == (device != "cpu")


def test_what_cannot_be_placed_is_refused(character_model: Path, small_run: list[object]) -> None:
    assert "cpu is listed twice" in error_of("run", character_model, "--device", "cpu,cpu")
    assert "--device" in error_of("run", character_model, "--device", "cpu,", status=2)
    assert "--memory" in error_of("run", character_model, "--memory", 0, status=2)
    small = [character_model, "--device", "cpu", "--memory", 0.01]
    assert "free within --memory" in error_of("run", *small)
    result = run_json("inspect", *small)
    assert (result["placement"], result["fit"]["fits"]) == (None, False)
    train = [*small_run, "--out", character_model / "unused"]
    assert "takes no list in --device" in error_of(*train, "--device", "cpu,cpu", status=2)
