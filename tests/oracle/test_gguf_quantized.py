"""Quantized files, against the `gguf` package and llama.cpp."""

import os
import re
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
    ROOT,
    Floats,
    command,
    edit_json,
    error_of,
    ingot_ids,
    ingot_logits,
    random_gpt2,
    run,
    run_json,
    torch_logits,
)
from text_support import SMOLLM, family_tokenizer, save
from transformers import AutoModelForCausalLM

from families import random_model

FORMATS = ["Q8_0", "Q4_0", "Q4_1", "Q5_0", "Q5_1", "Q4_K", "Q5_K", "Q6_K", "Q2_K", "Q3_K"]
FORMATS += ["TQ1_0", "TQ2_0", "IQ4_NL", "IQ4_XS", "MXFP4", "NVFP4", "IQ1_S", "IQ1_M", "IQ2_XXS"]
FORMATS += ["IQ2_XS", "IQ2_S", "IQ3_XXS", "IQ3_S"]
MIXES = ["q8_0", "q4_0", "q4_1", "q5_0", "q5_1", "q4_k_s", "q4_k_m", "q5_k_s", "q5_k_m", "q6_k"]
MIXES += ["q2_k", "q3_k_s", "q3_k_m", "q3_k_l", "iq4_nl", "iq4_xs"]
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


def product_errors(model: Any, ids: list[int], *paths: Path) -> list[float]:
    """For each file, the sum of its matrices' relative errors on the inputs that `ids` give."""
    inputs = {}
    hooks = [
        layer.register_forward_pre_hook(lambda _, x, name=name: inputs.update({name: x[0][0]}))
        for name, layer in model.model.named_modules(prefix="model")
        if isinstance(layer, torch.nn.Linear)
    ]
    torch_logits(model, ids)
    for hook in hooks:
        hook.remove()
    errors = []
    for path in paths:
        run("convert", path, path.with_suffix(""), "--type", "f32")
        rounded = load_file(path.with_suffix("") / "model.safetensors")
        errors.append(0.0)
        for name, x in inputs.items():
            wanted = model.get_submodule(name).weight.detach().numpy()
            errors[-1] += relative_error(
                rounded[f"{name}.weight"] @ x.numpy().T, wanted @ x.numpy().T
            )
    return errors


def to_8_bits(x: Any) -> Any:
    groups = x.unflatten(-1, (-1, 32))
    scales = groups.abs().amax(-1, keepdim=True) / 127
    return ((groups / scales).round() * scales).flatten(-2)


def test_any_bytes_unpack_to_what_the_gguf_package_gives(exact: Path, tmp_path: Path) -> None:
    random = np.random.default_rng(0)
    tensors, expected = {}, {}
    for number, name in enumerate(FORMATS):
        kind = gguf.GGMLQuantizationType[name]
        length, size = gguf.GGML_QUANT_SIZES[kind]
        # Enough blocks to name every point of a grid.
        blocks = random.integers(0, 256, (2 * 1024 * 256 // length, size), np.uint8)
        with np.errstate(all="ignore"):
            values = gguf.dequantize(blocks, kind)
        finite = np.flatnonzero(np.isfinite(values).all(1))[: 1024 * 256 // length]
        tensors[f"blk.{number}.ffn_up.weight"] = (blocks[finite].reshape(1024, -1), kind)
        expected[f"model.layers.{number}.mlp.up_proj.weight"] = values[finite].reshape(1024, -1)
    config = tmp_path / "sizes.json"
    config.write_bytes((exact.parent / "config.json").read_bytes())
    edit_json(config, intermediate_size=1024, num_hidden_layers=len(FORMATS))
    run("convert", config, tmp_path / "plain.gguf", "--random", "--type", "q8_0")
    run("convert", rewrite(tmp_path / "plain.gguf", tmp_path / "any.gguf", {}, tensors), tmp_path)
    unpacked = load_file(tmp_path / "model.safetensors")
    for kind, (name, values) in zip(FORMATS, expected.items(), strict=True):
        assert np.array_equal(unpacked[name], values), kind


@pytest.mark.parametrize("mix", MIXES)
def test_types_and_errors_are_llama_quantizes(exact: Path, mix: str, tmp_path: Path) -> None:
    ours, theirs = tmp_path / "ours.gguf", tmp_path / "theirs.gguf"
    run("convert", exact, ours, "--type", mix)
    llama("quantize", exact, theirs, mix, 1)
    assert types_in(ours) == types_in(theirs)
    model = AutoModelForCausalLM.from_pretrained(exact.parent)
    our_error, their_error = product_errors(model, IDS, ours, theirs)
    assert our_error < their_error


def test_mxfp4_takes_a_mixture_s_experts_alone(tmp_path: Path) -> None:
    random_model("qwen3_moe", moe_intermediate_size=32).save_pretrained(tmp_path)
    exact, ours, theirs = (tmp_path / f"{it}.gguf" for it in ("exact", "ours", "theirs"))
    run("convert", tmp_path, exact)
    run("convert", tmp_path, ours, "--type", "mxfp4")
    llama("quantize", exact, theirs, "mxfp4_moe", 1)
    assert types_in(ours) == types_in(theirs)
    name = "blk.0.ffn_down_exps.weight"
    errors = [relative_error(values_in(it)[name], values_in(exact)[name]) for it in (ours, theirs)]
    assert errors[0] < errors[1]


def test_calibration_lowers_the_error_on_more_of_the_text(prose: Path, tmp_path: Path) -> None:
    tokenizer = family_tokenizer("qwen2")
    shape = {"hidden_size": 256, "intermediate_size": 256, "num_hidden_layers": 8}
    model = random_model(
        "qwen3", **shape, vocab_size=tokenizer.get_vocab_size(), initializer_range=0.02
    )
    for layer in model.model.layers:
        layer.post_attention_layernorm.weight.data[::8] *= 10
    model.save_pretrained(tmp_path)
    save(tokenizer, tmp_path)
    exact, text = tmp_path / "exact.gguf", tmp_path / "text.txt"
    text.write_text(prose.read_text()[:4000])
    run("convert", tmp_path, exact)
    unread = ingot_ids(exact, prose.read_text()[4000:5000])[:128]
    llama("imatrix", "-m", exact, "-f", text, "-o", tmp_path / "imatrix.gguf", "-c", 256, "-t", 1)
    for mix in ("q4_0", "q3_k_m", "iq4_xs"):
        plain, ours, theirs = (tmp_path / f"{mix}-{it}.gguf" for it in range(3))
        run("convert", exact, plain, "--type", mix)
        run("convert", exact, ours, "--type", mix, "--calibrate", text, "--device", "cpu")
        llama("quantize", "--imatrix", tmp_path / "imatrix.gguf", exact, theirs, mix, 1)
        assert types_in(ours) == types_in(theirs)
        errors = product_errors(model, unread, plain, ours, theirs)
        assert errors[1] < min(errors[0], errors[2]), (mix, errors)

    line = ["convert", exact, tmp_path / "refused.gguf", "--calibrate", text]
    assert "--calibrate needs a quantized --type" in error_of(*line, status=2)
    text.write_text("Too short.")
    assert "needs at least 256" in error_of(*line, "--type", "q4_0")
    assert not (tmp_path / "refused.gguf").exists()


def test_llama_cpps_files_give_its_perplexity_on_the_same_tokens(
    prose: Path, tmp_path: Path
) -> None:
    tokenizer = family_tokenizer("qwen2")
    shape = {"hidden_size": 256, "intermediate_size": 256, "num_hidden_layers": 6}
    shape |= {"vocab_size": tokenizer.get_vocab_size(), "max_position_embeddings": 512}
    random_model("llama3", **shape, initializer_range=0.03).save_pretrained(tmp_path)
    save(tokenizer, tmp_path)
    text = tmp_path / "text.txt"
    text.write_text(prose.read_text()[:6000])
    line = [sys.executable, ROOT / "bench/same_perplexity.py", tmp_path, "--text", text]
    line += ["--calibration", text, "--types", "f32,q2_k,iq4_xs,split", "--jobs", 1]
    line += ["--context", 256, "--windows", 2]
    table = subprocess.check_output([*map(str, line)], text=True)
    exact, *quantized = (abs(float(it)) for it in re.findall(r"([-+][\d.]+)%", table))
    assert exact <= 0.01
    assert len(quantized) == 3
    assert max(quantized) < 1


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
