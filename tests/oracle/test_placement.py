"""Models that `--memory` and a list of devices spread out, against transformers."""

import json
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pytest
import torch
from support import DEVICES, error_of, ingot_ids, ingot_logits, run, run_json
from test_families import IDS, assert_close, expected_logits
from test_fit import hollow_model
from test_mixed_families import with_tokenizer
from transformers import AutoTokenizer

from families import random_model

GPUS = [it for it in DEVICES if it != "cpu"]
# The CPU alone has nowhere to send a layer.
__test__ = bool(GPUS)
# tests/generate/placement_test.cpp has the passes on every software driver.
SLOW_GPUS = GPUS[:1] if "lvp_icd" in os.environ.get("VK_DRIVER_FILES", "") else GPUS
PLANNED_SHARE = 0.97

Saved = Callable[[str], Path]


def placement_of(model: Path, devices: str, *flags: object) -> Any:
    return run_json("inspect", model, "--device", devices, "--dtype", "f32", *flags)["placement"]


def bytes_of(use: Any) -> int:
    return int(use["weight_bytes"] + use["cache_bytes"] + use["working_bytes"])


def cap_for(model: Path, gpu: str, share: float) -> float:
    """Leaves room for the cache, the steps and that share of the weights."""
    [whole] = placement_of(model, gpu)["devices"]
    room = bytes_of(whole) - (1 - share) * whole["weight_bytes"]
    return float(room / PLANNED_SHARE / 2**30)


def on_host(placement: Any, key: str) -> list[bool]:
    return [layer[key] == "cpu" for layer in placement["layers"]]


@pytest.mark.parametrize("gpu", GPUS)
def test_experts_go_first_and_then_whole_layers(gpu: str, tmp_path: Path) -> None:
    random_model("qwen3_moe", num_hidden_layers=4).save_pretrained(tmp_path)
    # A layer's experts are about 15% of the weights, and the GPU keeps room to fetch one layer's.
    for share, expert_count, layer_count in [(1.01, 0, 0), (0.9, 2, 0), (0.78, 3, 0), (0.45, 4, 1)]:
        cap = cap_for(tmp_path, gpu, share)
        placement = placement_of(tmp_path, gpu, "--memory", cap)
        for key, count in ("experts", expert_count), ("device", layer_count):
            assert on_host(placement, key) == [False] * (4 - count) + [True] * count, share
        assert bytes_of(placement["devices"][0]) <= cap * 2**30
    shown = run("inspect", tmp_path, "--device", gpu, "--dtype", "f32", "--memory", cap).stdout
    assert "the embeddings and the output; layers 0 to 2 without experts (" in shown
    assert "cpu: layer 3; the experts of layers 0 to 2 (" in shown
    assert "no: the weights leave too little room" in shown


@pytest.mark.parametrize("gpu", SLOW_GPUS)
@pytest.mark.parametrize(
    ("variant", "share"), [("llama3", 0.6), ("qwen3_5_moe", 0.4), ("gemma4", 0.9)]
)
def test_logits_whole_and_token_by_token(
    saved: Saved, variant: str, share: float, gpu: str
) -> None:
    model, devices = saved(variant), f"{gpu},cpu"
    cap = ["--memory", cap_for(model, gpu, share)]
    assert any(on_host(placement_of(model, devices, *cap), "device"))
    for flags in (cap, [*cap, "--cached"]):
        assert_close(ingot_logits(model, IDS[:20], devices, *flags), expected_logits(variant)[:20])


@pytest.mark.parametrize("gpu", SLOW_GPUS)
def test_a_run_says_what_went_where(gpu: str, tmp_path: Path) -> None:
    model = with_tokenizer("qwen3_moe", tmp_path, num_hidden_layers=4).eval()
    line = ["run", tmp_path, "-p", "The bell", "-n", 5, "--temperature", 0, "--dtype", "f32"]
    ids = torch.tensor([ingot_ids(tmp_path, "The bell")])
    # Ingot never draws an id that the tokenizer lacks.
    padding = list(range(len(AutoTokenizer.from_pretrained(tmp_path)), model.config.vocab_size))
    expected = model.generate(ids, max_new_tokens=5, suppress_tokens=padding)[0, -5:].tolist()
    line += ["--device", gpu, "--json"]
    result = run(*line, "--memory", cap_for(tmp_path, gpu, 0.95))
    assert "cpu: the experts of layers 2 to 3 (" in result.stderr
    assert json.loads(result.stdout)["ids"] == expected
    assert "for the embeddings, the output and the steps" in error_of(*line, "--memory", 0.1)


@pytest.mark.parametrize("gpu", SLOW_GPUS)
def test_quantized_layers_give_what_the_cpu_alone_gives(gpu: str, tmp_path: Path) -> None:
    """The CPU rounds the rows of its quantized products, so it has to take every layer here."""
    with_tokenizer("qwen3_moe", tmp_path)
    file = tmp_path / "model.gguf"
    run("convert", tmp_path, file, "--type", "q8_0")
    cap = ["--memory", cap_for(file, gpu, 0.05)]
    assert all(on_host(placement_of(file, gpu, *cap), "device"))
    line = ["embed", file, "-p", "The bell was cast", "--dtype", "f32", "--device"]
    actual, expected = run_json(*line, gpu, *cap), run_json(*line, "cpu")
    assert_close(np.array(actual["embedding"]), np.array(expected["embedding"]))


if len(GPUS) > 1:

    def test_gpus_share_the_layers(saved: Saved, tmp_path: Path) -> None:
        both = ",".join(GPUS[:2])
        hollow_model(tmp_path, num_hidden_layers=20)
        layers = [it["device"] for it in placement_of(tmp_path, both, "--memory", 1.5)["layers"]]
        assert [it.startswith(GPUS[0]) for it in layers] == [True] * 10 + [False] * 10

        model, flags = saved("qwen3_5_moe"), ["--memory", 1, "--cached"]
        assert len({it["device"] for it in placement_of(model, both, *flags[:2])["layers"]}) == 2
        logits = ingot_logits(model, IDS[:20], both, *flags)
        assert_close(logits, expected_logits("qwen3_5_moe")[:20])
