"""Weights that are narrowed to fp8 as they are loaded."""

from pathlib import Path

import numpy as np
import pytest
from support import error_of, ingot_logits, torch_logits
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
