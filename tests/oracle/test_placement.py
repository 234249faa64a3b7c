"""Models that `--memory` and a list of devices spread out, against transformers."""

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


def cap_for(model: Path, gpu: str, share: float) -> list[object]:
    """Leaves room for the cache, the steps and that share of the weights."""
    [whole] = placement_of(model, gpu)["devices"]
    room = bytes_of(whole) - (1 - share) * whole["weight_bytes"]
    return ["--memory", room / PLANNED_SHARE / 2**30]


def on_host(placement: Any, key: str) -> list[bool]:
    return [layer[key] == "cpu" for layer in placement["layers"]]


@pytest.mark.parametrize("gpu", GPUS)
def test_experts_go_first_and_then_whole_layers(saved: Saved, gpu: str) -> None:
    model = saved("qwen3_moe")
    for share, experts, layers in [
        (1.01, [False, False], [False, False]),
        (0.9, [False, True], [False, False]),
        (0.55, [True, True], [False, False]),
        (0.35, [True, True], [False, True]),
    ]:
        cap = cap_for(model, gpu, share)
        placement = placement_of(model, gpu, *cap)
        assert (on_host(placement, "experts"), on_host(placement, "device")) == (experts, layers)
        assert bytes_of(placement["devices"][0]) <= float(str(cap[1])) * 2**30
    shown = run("inspect", model, "--device", gpu, "--dtype", "f32", *cap).stdout
    assert "the embeddings and the output; layer 0 without experts (" in shown
    assert "cpu: layer 1; the experts of layer 0 (" in shown
    assert "no: the weights leave too little room" in shown


@pytest.mark.parametrize("gpu", SLOW_GPUS)
@pytest.mark.parametrize(
    ("variant", "share"), [("llama3", 0.6), ("qwen3_5_moe", 0.4), ("gemma4", 0.9)]
)
def test_logits_whole_and_token_by_token(
    saved: Saved, variant: str, share: float, gpu: str
) -> None:
    model, devices, cap = saved(variant), f"{gpu},cpu", cap_for(saved(variant), gpu, share)
    assert any(on_host(placement_of(model, devices, *cap), "device"))
    for flags in (cap, [*cap, "--cached"]):
        assert_close(ingot_logits(model, IDS[:20], devices, *flags), expected_logits(variant)[:20])


@pytest.mark.parametrize("gpu", SLOW_GPUS)
def test_a_run_says_what_went_where(gpu: str, tmp_path: Path) -> None:
    model = with_tokenizer("qwen3_moe", tmp_path).eval()
    line = ["run", tmp_path, "-p", "The bell", "-n", 5, "--temperature", 0, "--dtype", "f32"]
    ids = torch.tensor([ingot_ids(tmp_path, "The bell")])
    expected = model.generate(ids, max_new_tokens=5, do_sample=False)[0, -5:].tolist()
    line += ["--device", gpu, "--json"]
    result = run(*line, *cap_for(tmp_path, gpu, 0.7))
    assert "cpu: the experts of layers 0 to 1 (" in result.stderr
    assert str(expected).replace(" ", "") in "".join(result.stdout.split())
    assert "for the embeddings, the output and the steps" in error_of(*line, "--memory", 0.1)


@pytest.mark.parametrize("gpu", SLOW_GPUS)
def test_quantized_weights_are_read_where_they_lie(saved: Saved, gpu: str, tmp_path: Path) -> None:
    file = tmp_path / "model.gguf"
    run("convert", saved("qwen3_moe"), file, "--type", "q8_0")
    cap = cap_for(file, gpu, 0.01)
    cap[1] = float(str(cap[1])) + 2**-30
    assert all(on_host(placement_of(file, gpu, *cap), "experts"))
    # The CPU rounds the inputs of quantized products, so it is its own reference.
    actual, expected = ingot_logits(file, IDS, gpu, *cap), ingot_logits(file, IDS)
    assert np.linalg.norm(actual - expected) < 1e-4 * np.linalg.norm(expected)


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
