"""Quantized files, against the `gguf` package and llama.cpp."""

import os
import subprocess
import sys
from pathlib import Path
from typing import Any

import gguf
import numpy as np
import pytest
import torch
from gguf_support import llama, llama_perplexity, rewrite, types_in, values_in
from safetensors.numpy import load_file
from support import (
    Floats,
    command,
    edit_json,
    ingot_ids,
    ingot_logits,
    random_gpt2,
    run,
    run_json,
    torch_logits,
)
from text_support import SMOLLM
from transformers import AutoModelForCausalLM

from families import random_model

FORMATS = ["Q8_0", "Q4_0", "Q4_1", "Q5_0", "Q5_1", "Q4_K", "Q5_K", "Q6_K"]
MIXES = ["q8_0", "q4_0", "q4_1", "q5_0", "q5_1", "q4_k_s", "q4_k_m", "q5_k_s", "q5_k_m", "q6_k"]
IDS = [(index * 37) % 211 for index in range(20)]

# A process starts with the peak of its parent, so that has to be a small one.
PEAK_KIB = """
import os, sys
quiet = [(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)]
_, status, usage = os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], {}, file_actions=quiet), 0)
assert status == 0
print(usage.ru_maxrss)
"""


@pytest.fixture(scope="module")
def exact(tmp_path_factory: pytest.TempPathFactory) -> Path:
    """Enough layers for a mix to differ among them, and one size that is no multiple of 256."""
    folder = tmp_path_factory.mktemp("exact")
    shape = {"hidden_size": 256, "intermediate_size": 96, "num_hidden_layers": 8, "head_dim": 8}
    random_model("llama3", **shape, initializer_range=0.05).save_pretrained(folder)
    run("convert", folder, folder / "exact.gguf")
    return folder / "exact.gguf"


def relative_error(actual: Floats, expected: Floats) -> float:
    return float(np.linalg.norm(actual - expected) / np.linalg.norm(expected))


def to_8_bits(x: Any) -> Any:
    groups = x.unflatten(-1, (-1, 32))
    scales = groups.abs().amax(-1, keepdim=True) / 127
    return ((groups / scales).round() * scales).flatten(-2)


def test_any_bytes_unpack_to_what_the_gguf_package_gives(exact: Path, tmp_path: Path) -> None:
    random = np.random.default_rng(0)
    tensors = {}
    for layer, name in enumerate(FORMATS):
        kind = gguf.GGMLQuantizationType[name]
        length, size = gguf.GGML_QUANT_SIZES[kind]
        blocks = random.integers(0, 256, (96 * 256 // length, size), np.uint8)
        # Clearing one bit of each f16's exponent keeps it finite.
        blocks[:, [-1] if name == "Q6_K" else [1, 3]] &= 0xFB
        tensors[f"blk.{layer}.ffn_up.weight"] = (blocks.reshape(96, -1), kind)
    run("convert", rewrite(exact, tmp_path / "any.gguf", {}, tensors), tmp_path)
    unpacked = load_file(tmp_path / "model.safetensors")
    for layer, (data, kind) in enumerate(tensors.values()):
        ours = unpacked[f"model.layers.{layer}.mlp.up_proj.weight"]
        assert np.array_equal(ours, gguf.dequantize(data, kind)), kind.name


@pytest.mark.parametrize("mix", MIXES)
def test_types_and_errors_are_llama_quantizes(exact: Path, mix: str, tmp_path: Path) -> None:
    ours, theirs = tmp_path / "ours.gguf", tmp_path / "theirs.gguf"
    run("convert", exact, ours, "--type", mix)
    llama("quantize", exact, theirs, mix, 1)
    assert types_in(ours) == types_in(theirs)
    wanted = values_in(exact)
    errors = [
        sum(relative_error(values, wanted[name]) for name, values in values_in(path).items())
        for path in (ours, theirs)
    ]
    assert errors[0] < 1.01 * errors[1]


def test_the_mix_for_packed_projections_and_an_output_of_its_own(tmp_path: Path) -> None:
    random_gpt2(n_embd=256, n_inner=40, tie_word_embeddings=False).save_pretrained(tmp_path)
    run("convert", tmp_path, tmp_path / "exact.gguf")
    run("convert", tmp_path, tmp_path / "ours.gguf", "--type", "q4_k_m")
    llama("quantize", tmp_path / "exact.gguf", tmp_path / "theirs.gguf", "q4_k_m", 1)
    assert types_in(tmp_path / "ours.gguf") == types_in(tmp_path / "theirs.gguf")


def test_a_quantized_model_gives_the_logits_of_its_unpacked_copy(
    exact: Path, device: str, tmp_path: Path
) -> None:
    llama("quantize", exact, tmp_path / "theirs.gguf", "q4_k_m", 1)
    run("convert", tmp_path / "theirs.gguf", tmp_path)
    model = AutoModelForCausalLM.from_pretrained(tmp_path)
    expected = torch_logits(model, IDS)
    limit = 1e-4
    if device == "cpu":
        # It rounds activations to 8 bits, so it may be as far off as PyTorch is when that does.
        for module in model.modules():
            if isinstance(module, torch.nn.Linear):
                module.register_forward_pre_hook(lambda _, inputs: to_8_bits(inputs[0]))
        limit = 1.2 * relative_error(torch_logits(model, IDS), expected)
    assert relative_error(ingot_logits(tmp_path / "theirs.gguf", IDS, device), expected) < limit


@pytest.mark.parametrize("kind", ["q4_k_m", "bf16"])
@pytest.mark.measures_memory
def test_memory_stays_close_to_the_files_size(exact: Path, kind: str, tmp_path: Path) -> None:
    def peak_bytes(model: Path) -> int:
        line = command("logits", model, "--ids", "1,2", "--out", os.devnull, "--device", "cpu")
        return 1024 * int(subprocess.check_output([sys.executable, "-Sc", PEAK_KIB, *line]))

    config = tmp_path / "config.json"
    config.write_bytes((exact.parent / "config.json").read_bytes())
    edit_json(config, hidden_size=1024, vocab_size=60_000, tie_word_embeddings=False)
    path = tmp_path / "large.gguf"
    run("convert", config, path, "--random", "--type", kind)
    weight_bytes = run_json("inspect", path, "--device", "cpu")["weight_bytes"]
    assert weight_bytes == pytest.approx(path.stat().st_size, rel=0.01)
    assert peak_bytes(path) - peak_bytes(exact) < 1.15 * weight_bytes


@pytest.mark.hub
def test_perplexity_agrees_with_llama_cpp_on_a_real_model(prose: Path, tmp_path: Path) -> None:
    context, windows = 128, 2
    run("convert", SMOLLM, tmp_path / "exact.gguf")
    path = tmp_path / "model.gguf"
    llama("quantize", tmp_path / "exact.gguf", path, "q4_k_m")
    ids = ingot_ids(path, prose.read_text())
    losses = []
    for start in range(0, context * windows, context):
        window = ids[start : start + context]
        logits = ingot_logits(path, window)[context // 2 : -1].astype(np.float64)
        chosen = logits[np.arange(len(logits)), window[context // 2 + 1 :]]
        losses.append(np.log(np.exp(logits).sum(1)) - chosen)
    expected = llama_perplexity(path, prose, context, windows)
    assert np.exp(np.mean(losses)) == pytest.approx(expected, rel=0.01)
