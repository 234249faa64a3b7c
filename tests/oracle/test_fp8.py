"""Weights that are narrowed to fp8 as they are loaded, and training with products in fp8."""

from pathlib import Path

import numpy as np
import pytest
from support import error_of, ingot_logits, run, run_json, torch_logits
from test_families import IDS

from families import random_model


@pytest.mark.parametrize("variant", ["qwen3", "qwen3_moe"])
def test_logits_stay_close_or_the_device_is_refused(
    variant: str, device: str, tmp_path: Path
) -> None:
    # Every token takes every expert, so that rounding cannot change a choice.
    model = random_model(variant, initializer_range=0.03, num_experts_per_tok=6)
    model.save_pretrained(tmp_path)
    if device != "cuda":
        line = ["logits", tmp_path, "--ids", 1, "--out", tmp_path / "logits.npy"]
        assert "compute capability 8.9" in error_of(*line, "--quantize", "fp8", "--device", device)
        return
    expected = torch_logits(model, IDS)
    for how in ([], ["--cached"]):
        logits = ingot_logits(tmp_path, IDS, device, "--dtype", "bf16", "--quantize", "fp8", *how)
        # Three bits of fraction leave 4% in each product, and bf16 alone would leave under 1%.
        assert 0.01 < np.linalg.norm(logits - expected) / np.linalg.norm(expected) < 0.12


def test_training_and_converting_refuse_it(tmp_path: Path) -> None:
    random_model("qwen3").save_pretrained(tmp_path / "model")
    for line in [
        ["convert", tmp_path / "model", tmp_path / "a.gguf"],
        ["train", "--from", tmp_path / "model", "--data", __file__, "--out", tmp_path / "run"],
    ]:
        assert "--quantize is for running" in error_of(*line, "--quantize", "fp8", status=2)


@pytest.mark.parametrize("variant", ["qwen3", "qwen3_moe", "qwen3_5", "phi3"])
def test_training_learns_as_in_bf16_or_the_device_is_refused(variant, device, prose, tmp_path):
    sizes = {"hidden_size": 128, "intermediate_size": 256, "initializer_range": 0.02}
    sizes |= (
        {"rope_parameters": {"rope_type": "default", "rope_theta": 1e4}}
        if variant == "phi3"
        else {}
    )
    random_model(variant, **sizes).config.save_pretrained(tmp_path)
    line = ["train", "--data", prose, "--device", device, "--context", 33, "--warmup", 5]
    new = [*line, "--config", tmp_path / "config.json", "--tokenizer", "", "--lr", 0.003]
    if device != "cuda":
        message = error_of(*new, "--dtype", "fp8", "--out", tmp_path / "out")
        assert "cannot train in fp8" in message
        return

    def losses(name, *flags):
        return [
            run_json(*flags, "--steps", 40, "--dtype", it, "--out", tmp_path / f"{name}-{it}")[
                "best_val_loss"
            ]
            for it in ("fp8", "bf16")
        ]

    adapting = [*line, "--from", tmp_path / "new-bf16", "--lora", 8, "--lr", 0.003, "--recompute"]
    for narrow, usual in (losses("new", *new), losses("adapter", *adapting)):
        assert narrow != usual
        assert narrow == pytest.approx(usual, rel=0.02)


def test_a_run_in_fp8_resumes_exactly_and_only_in_fp8(device, prose, tmp_path):
    if device != "cuda":
        pytest.skip("the device has no fp8")
    line = ["train", "--data", prose, "--device", device, "--deterministic", "--layers", 2]
    line += ["--schedule", "constant", "--warmup", 2, "--dtype", "fp8", "--steps"]
    run(*line, 8, "--out", tmp_path / "whole")
    run(*line, 4, "--out", tmp_path / "parts")
    other = [it if it != "fp8" else "bf16" for it in line]
    assert "--dtype" in error_of(*other, 8, "--out", tmp_path / "parts", "--resume")
    run(*line, 8, "--out", tmp_path / "parts", "--resume")
    whole, parts = ((tmp_path / it / "model.safetensors").read_bytes() for it in ("whole", "parts"))
    assert whole == parts


def test_only_training_takes_it_as_a_type():
    assert "use --quantize fp8" in error_of("run", "model", "-p", "a", "--dtype", "fp8", status=2)
