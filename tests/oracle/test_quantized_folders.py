"""Folders in AWQ, GPTQ, compressed-tensors, fp8 and MXFP4, against their makers' code."""

import json

import numpy as np
import pytest
import torch
from gguf_support import types_in
from packers import awq, compressed, fp8, gptq
from safetensors.torch import load_file, save_file
from support import edit_json, error_of, ingot_logits, run, run_json, torch_logits
from test_families import IDS
from test_gguf_quantized import relative_error
from text_support import family_tokenizer, save
from transformers import AutoModelForCausalLM
from transformers.integrations.mxfp4 import convert_moe_packed_tensors

from families import random_model

SHAPE = {"hidden_size": 128, "intermediate_size": 192, "head_dim": 32, "initializer_range": 0.05}
PACKED, FLOATS = "pack-quantized", "float-quantized"
# Each with the type that holds it.
FORMATS = {
    "awq": (awq(64), "Q4_1"),
    "gptq": (gptq(4, 32, True), "Q4_0"),
    "gptq_by_row": (gptq(4, -1, False), "Q4_1"),
    "gptq_2_bits": (gptq(2, 32, True), "Q4_0"),
    "gptq_8_bits": (gptq(8, 64, True), "Q8_0"),
    "gptq_short_groups": (gptq(4, 16, False), "Q8_0"),
    "gptq_scattered": (gptq(4, 32, True, desc_act=True), "Q8_0"),
    "w4a16": (compressed(PACKED, num_bits=4, group_size=64), "Q4_0"),
    "w4a16_zeros": (compressed(PACKED, num_bits=4, group_size=32, symmetric=False), "Q4_1"),
    "w8a16": (compressed(PACKED, num_bits=8, strategy="channel"), "Q8_0"),
    "w8a8": (compressed("int-quantized", num_bits=8, strategy="channel"), "Q8_0"),
    "fp8_by_tensor": (compressed(FLOATS, type="float", strategy="tensor"), "Q8_0"),
    "fp8_by_channel": (compressed(FLOATS, type="float", strategy="channel"), "Q8_0"),
    "fp8_by_tile": (
        compressed(FLOATS, type="float", strategy="block", block_structure=[32, 64]),
        "Q8_0",
    ),
    "fp8_by_block": (fp8([32, 64]), "Q8_0"),
}


def quantized_folder(folder, kind, variant="qwen3", **changes):
    """Returns the values of all that the folder's tensors stand for."""
    (settings, pack), _ = FORMATS[kind]
    random_model(variant, **SHAPE, **changes).save_pretrained(folder)
    values = load_file(folder / "model.safetensors")
    stored = dict(values)
    for name in [it for it in values if it.endswith("_proj.weight")]:
        parts, values[name] = pack(stored.pop(name))
        stored |= {name.removesuffix("weight") + end: it.contiguous() for end, it in parts.items()}
    save_file(stored, folder / "model.safetensors")
    edit_json(folder / "config.json", quantization_config=settings)
    return values


def unpacked(folder):
    """As transformers reads what Ingot makes of it."""
    run("convert", folder, folder / "unpacked", "--type", "f32")
    return AutoModelForCausalLM.from_pretrained(folder / "unpacked")


@pytest.mark.parametrize("kind", FORMATS)
def test_values_are_their_makers(kind, tmp_path):
    expected = quantized_folder(tmp_path, kind)
    result = run("convert", tmp_path, tmp_path / "exact", "--type", "f32")
    assert ("8.5 bits" in result.stderr) == (kind in ("gptq_short_groups", "gptq_scattered"))
    assert "quantization_config" not in result.stderr
    exact = load_file(tmp_path / "exact/model.safetensors")
    assert exact.keys() == expected.keys()
    for name, values in expected.items():
        torch.testing.assert_close(exact[name], values, rtol=1e-6, atol=0, msg=name)

    run("convert", tmp_path, tmp_path / "held.gguf")
    held_type = FORMATS[kind][1]
    assert types_in(tmp_path / "held.gguf")["blk.1.ffn_down.weight"] == held_type
    run("convert", tmp_path / "held.gguf", tmp_path / "held")
    # Rounding to Q8_0 leaves 0.55%, and an f16 scale or minimum 2^-11 of the peak.
    is_rounded = kind.startswith("fp8") or "8.5 bits" in result.stderr
    for name, values in load_file(tmp_path / "held/model.safetensors").items():
        assert relative_error(values, expected[name]) < (0.0065 if is_rounded else 0.001), name


@pytest.mark.parametrize(("kind", "variant"), [("awq", "qwen3_moe"), ("w4a16", "phi3")])
def test_it_runs_quantized(kind, variant, device, tmp_path):
    # Every token takes every expert, so that rounding cannot change a choice.
    experts = {"moe_intermediate_size": 64, "num_experts_per_tok": 6}
    quantized_folder(tmp_path, kind, variant, **experts, rope_parameters={"rope_type": "default"})
    expected = torch_logits(unpacked(tmp_path), IDS)
    for how in ([], ["--cached"]):
        # The CPU rounds the activations of a quantized product to 8 bits.
        error = relative_error(ingot_logits(tmp_path, IDS, device, *how), expected)
        assert error < (0.03 if device == "cpu" else 0.002)
    sizes = [
        run_json("inspect", it, "--device", "cpu")["weight_bytes"]
        for it in (tmp_path, tmp_path / "unpacked")
    ]
    assert sizes[0] < 0.35 * sizes[1]


def test_fp8_can_stay_fp8(device, tmp_path):
    quantized_folder(tmp_path, "fp8_by_channel")
    if device != "cuda":
        line = ["logits", tmp_path, "--ids", 1, "--out", tmp_path / "logits.npy"]
        assert "compute capability 8.9" in error_of(*line, "--quantize", "fp8", "--device", device)
        return
    logits = ingot_logits(tmp_path, IDS, device, "--dtype", "bf16", "--quantize", "fp8")
    assert relative_error(logits, torch_logits(unpacked(tmp_path), IDS)) < 0.12


@pytest.mark.parametrize("kind", ["gptq", "fp8_by_block"])
def test_lora_learns_as_it_does_over_the_values(kind, prose, tmp_path):
    tokenizer = family_tokenizer("qwen2")
    quantized_folder(tmp_path / "base", kind, vocab_size=tokenizer.get_vocab_size())
    save(tokenizer, tmp_path / "base")
    run("convert", tmp_path / "base", tmp_path / "held.gguf")
    run("convert", tmp_path / "held.gguf", tmp_path / "values")
    flags = ["--lora", 8, "--steps", 3, "--optimizer", "sgd", "--lr", 0.1, "--warmup", 0]
    flags += ["--context", 64, "--eval-tokens", 1, "--device", "cpu", "--data", prose]
    small, large = (
        run_json("train", "--from", tmp_path / base, "--out", tmp_path / out, *flags)
        for base, out in [("base", "a"), ("values", "b")]
    )
    assert small["memory_bytes"] < large["memory_bytes"]
    ours, exact = (load_file(tmp_path / out / "adapter_model.safetensors") for out in "ab")
    for name, weight in exact.items():
        assert (ours[name] - weight).norm() < 0.05 * weight.norm(), name


def test_mxfp4_experts(device, tmp_path):
    model = random_model("gpt_oss", hidden_size=96, intermediate_size=32, initializer_range=0.05)
    model.save_pretrained(tmp_path)
    stored = load_file(tmp_path / "model.safetensors")
    for name in [it for it in stored if it.endswith("_proj")]:
        count, columns, rows = stored.pop(name).shape
        blocks = torch.randint(256, (count, rows, columns // 32, 16), dtype=torch.uint8)
        scales = torch.randint(119, 123, blocks.shape[:-1], dtype=torch.uint8)
        stored |= {f"{name}_blocks": blocks, f"{name}_scales": scales}
        model.get_parameter(name).data = convert_moe_packed_tensors(blocks, scales).float()
    save_file(stored, tmp_path / "model.safetensors")
    edit_json(tmp_path / "config.json", quantization_config={"quant_method": "mxfp4"})

    for name, values in unpacked(tmp_path).named_parameters():
        assert torch.equal(values, model.get_parameter(name)), name
    run("convert", tmp_path, tmp_path / "held.gguf")
    assert types_in(tmp_path / "held.gguf")["blk.0.ffn_gate_exps.weight"] == "MXFP4"
    for how in ([], ["--cached"]):
        error = relative_error(ingot_logits(tmp_path, IDS, device, *how), torch_logits(model, IDS))
        assert error < (0.03 if device == "cpu" else 1e-4)


@pytest.mark.parametrize(
    ("kind", "changes", "message"),
    [
        ("awq", {"version": "gemv"}, '"gemv", which is not implemented'),
        ("awq", {"quant_method": "bitsandbytes"}, '"bitsandbytes", which is not implemented'),
        ("awq", {"group_size": 32}, "calls for floating-point scales of ["),
        ("gptq", {"bits": 3}, "bits is 3, which is not implemented"),
        ("gptq", {"checkpoint_format": "gptq_v2"}, "has the zero 7"),
        ("gptq_scattered", {"desc_act": False}, "groups out of order"),
        ("w4a16", {"format": "nvfp4-pack-quantized"}, "which is not implemented"),
        ("w4a16", {"transform_config": {"config_groups": {}}}, "transform_config"),
        ("fp8_by_block", {"weight_block_size": [128, 128]}, "calls for floating-point scales"),
    ],
)
def test_what_cannot_be_read_is_named(kind, changes, message, tmp_path):
    quantized_folder(tmp_path, kind)
    settings = json.loads((tmp_path / "config.json").read_text())["quantization_config"]
    edit_json(tmp_path / "config.json", quantization_config=settings | changes)
    line = ["logits", tmp_path, "--ids", 1, "--out", tmp_path / "logits.npy", "--device", "cpu"]
    assert message in error_of(*line)


def test_damage_is_named(tmp_path):
    quantized_folder(tmp_path, "gptq_scattered")
    whole = load_file(tmp_path / "model.safetensors")
    layer = "model.layers.0.mlp.up_proj"
    line = ["logits", tmp_path, "--ids", 1, "--out", tmp_path / "logits.npy", "--device", "cpu"]
    for ending, change, message in [
        ("g_idx", lambda it: it + 1000, "is damaged: column 0 is in group"),
        ("scales", lambda it: it * np.inf, "not finite"),
        ("qzeros", lambda it: it[1:], "calls for I32"),
        ("bias", lambda it: it + 1, "up_proj.bias, which config.json has no place for"),
    ]:
        name = f"{layer}.{ending}"
        save_file(whole | {name: change(whole[name])}, tmp_path / "model.safetensors")
        assert message in error_of(*line)
