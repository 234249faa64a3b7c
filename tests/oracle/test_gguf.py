"""Each family's GGUF, against transformers and llama.cpp."""

import functools
import json
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

import gguf
import numpy as np
import pytest
from gguf_support import llama, llama_last_logits, rewrite, types_in, values_in
from safetensors.numpy import load_file
from support import (
    Floats,
    edit_json,
    error_of,
    ingot_ids,
    ingot_logits,
    random_gpt2,
    run,
    run_json,
    torch_logits,
)
from text_support import family_tokenizer, save
from transformers import AutoModelForCausalLM, AutoTokenizer

from families import STRETCHED, VARIANTS, random_model

PROMPT = "You may reproduce and distribute copies of the Work or Derivative Works thereof, in 2004."
IDS = [(index * 37) % 211 for index in range(40)]
TEMPLATE = "{% for message in messages %}{{ message.content }}</s>{% endfor %}"

# Takes from each variant what llama.cpp lacks.
FOR_LLAMA_CPP: dict[str, dict[str, Any]] = {
    "gpt2": {},
    "llama2": {"hidden_act": "silu"},
    "llama3": {},
    "mistral": {"sliding_window": None},
    "qwen2": {"use_sliding_window": False},
    "qwen3": {"rope_parameters": {"rope_type": "yarn", "attention_factor": 1.5, **STRETCHED}},
    "granite": {},
    "lfm2": {"conv_bias": False},
}

Converted = Callable[[str], Path]


def make(variant: str, **changes: Any) -> Any:
    return random_gpt2(**changes) if variant == "gpt2" else random_model(variant, **changes)


def assert_close(actual: Floats, expected: Floats, limit: float = 1e-4) -> None:
    assert actual.shape == expected.shape
    assert np.abs(actual - expected).max() <= limit * np.abs(expected).max()


@pytest.fixture(scope="module")
def converted(tmp_path_factory: pytest.TempPathFactory) -> Converted:
    """A GGUF, in the folder that it came from."""

    @functools.cache
    def convert(variant: str) -> Path:
        folder = tmp_path_factory.mktemp(variant)
        make(variant).save_pretrained(folder)
        run("convert", folder, folder / "model.gguf")
        return folder / "model.gguf"

    return convert


@pytest.mark.parametrize("variant", ["gpt2", *VARIANTS])
def test_a_round_trip_keeps_every_setting(
    converted: Converted, variant: str, tmp_path: Path
) -> None:
    expected = torch_logits(make(variant), IDS)
    assert_close(ingot_logits(converted(variant), IDS), expected)
    run("convert", converted(variant), tmp_path)
    assert_close(torch_logits(AutoModelForCausalLM.from_pretrained(tmp_path), IDS), expected)


@pytest.mark.parametrize("variant", FOR_LLAMA_CPP)
def test_llama_cpp_gives_transformers_logits(variant: str, tmp_path: Path) -> None:
    model = make(variant, vocab_size=1000, **FOR_LLAMA_CPP[variant])
    model.save_pretrained(tmp_path)
    save(family_tokenizer("llama2" if variant in ("llama2", "mistral") else "smollm"), tmp_path)
    path = tmp_path / "model.gguf"
    assert "warning" not in run("convert", tmp_path, path).stderr
    ids, logits = llama_last_logits(path, PROMPT)
    assert ids == ingot_ids(path, PROMPT)
    # llama.cpp looks GELU up in a table of f16.
    assert_close(logits, torch_logits(model, ids)[-1], 2e-3 if variant == "gpt2" else 1e-4)


@pytest.mark.parametrize(
    ("variant", "setting"),
    [
        ("llama2", "activation gelu"),
        ("mistral", "window of 7"),
        ("qwen3", "RoPE"),
        ("lfm2", "bias"),
    ],
)
def test_what_llama_cpp_lacks_is_named(
    converted: Converted, variant: str, setting: str, tmp_path: Path
) -> None:
    assert setting in run("convert", converted(variant), tmp_path / "copy.gguf").stderr


@pytest.mark.parametrize(("variant", "is_permuted"), [("llama3", True), ("qwen2", False)])
def test_only_some_families_permute_their_keys(
    converted: Converted, variant: str, is_permuted: bool
) -> None:
    path = converted(variant)
    keys = load_file(path.parent / "model.safetensors")["model.layers.0.self_attn.k_proj.weight"]
    if is_permuted:
        keys = keys.reshape(2, 2, 8, 64).swapaxes(1, 2).reshape(32, 64)
    assert np.array_equal(values_in(path)["blk.0.attn_k.weight"], keys)
    assert ("output.weight" in types_in(path)) == (variant == "qwen2")


def test_llama_3s_lowest_frequency(tmp_path: Path) -> None:
    scaling = {"rope_theta": 5e5, "factor": 8.0, "original_max_position_embeddings": 8192}
    rope = {**VARIANTS["llama3"][1]["rope_parameters"], **scaling}
    model = make("llama3", head_dim=128, max_position_embeddings=65536, rope_parameters=rope)
    model.save_pretrained(tmp_path)
    run("convert", tmp_path, tmp_path / "model.gguf")
    divisors = values_in(tmp_path / "model.gguf")["rope_freqs.weight"]
    assert 5e5 ** (-126 / 128) / divisors[-1] == pytest.approx(3.069e-7, rel=1e-3)
    run("convert", tmp_path / "model.gguf", tmp_path / "back")
    restored = json.loads((tmp_path / "back/config.json").read_text())["rope_parameters"]
    assert restored == pytest.approx(rope)


def test_the_tokenizer_template_and_defaults_travel(tmp_path: Path) -> None:
    make("qwen3", vocab_size=1000).save_pretrained(tmp_path)
    save(family_tokenizer("qwen2"), tmp_path, chat_template=TEMPLATE)
    defaults = {"do_sample": True, "temperature": 0.6, "top_k": 20, "eos_token_id": [7, 5]}
    edit_json(tmp_path / "generation_config.json", **defaults)
    run("convert", tmp_path, tmp_path / "first.gguf", "--type", "bf16")
    run("convert", tmp_path / "first.gguf", tmp_path / "second.gguf", "--type", "q8_0")
    run("convert", tmp_path / "second.gguf", tmp_path / "back", "--type", "f16")

    tokenizer = AutoTokenizer.from_pretrained(tmp_path / "back")
    assert tokenizer.encode(PROMPT) == family_tokenizer("qwen2").encode(PROMPT).ids
    assert tokenizer.chat_template == TEMPLATE
    restored = json.loads((tmp_path / "back/generation_config.json").read_text())
    assert restored["eos_token_id"][:2] == [7, 5]
    assert (restored["temperature"], restored["top_k"]) == (0.6, 20)


def test_a_model_without_biases_stays_so(character_model: Path, tmp_path: Path) -> None:
    path = tmp_path / "model.gguf"
    run("convert", character_model, path)
    assert "blk.0.attn_qkv.bias" in types_in(path)
    assert run_json("inspect", path)["config"] == run_json("inspect", character_model)["config"]
    assert np.array_equal(ingot_logits(path, [1, 2, 3]), ingot_logits(character_model, [1, 2, 3]))


def test_another_writers_alignment(converted: Converted, tmp_path: Path) -> None:
    path = rewrite(converted("llama3"), tmp_path / "wide.gguf", {"general.alignment": 4096})
    assert np.array_equal(ingot_logits(path, IDS), ingot_logits(converted("llama3"), IDS))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"general.architecture": "mamba"}, '"mamba" is not implemented'),
        ({"llama.expert_count": 8}, "llama.expert_used_count is missing"),
        ({"llama.rope.scaling.type": "longrope"}, '"longrope", which is not implemented'),
        ({"llama.rope.dimension_count": 8}, "dimension_count is 8, which"),
        ({"llama.attention.causal": False}, "causal is false, which"),
        ({"llama.logit_scale": 2.0}, "logit_scale is 2, which"),
        ({"llama.attention.head_count_kv": [2, 1]}, "head_count_kv is a list of 2, which"),
        ({"llama.block_count": 10**6}, "from 1 to 4096"),
        ({"llama.block_count": 3}, "blk.2.attn_norm.weight, which the weights lack"),
        ({"llama.block_count": 1}, "blk.1.attn_k.weight, which the metadata has no place for"),
        ({"llama.feed_forward_length": 64}, "is [96, 64], but the metadata calls for [64, 64]"),
        ({"split.count": 2}, "split.count is 2"),
    ],
    ids=str,
)
def test_what_cannot_be_computed_is_named(
    converted: Converted, settings: dict[str, Any], message: str, tmp_path: Path
) -> None:
    path = rewrite(converted("llama3"), tmp_path / "edited.gguf", settings)
    flags = ["--ids", "1", "--out", tmp_path / "out.npy", "--device", "cpu"]
    assert message in error_of("logits", path, *flags)


def test_an_unknown_type_is_named(converted: Converted, tmp_path: Path) -> None:
    tensor = (np.zeros((48, 18), np.uint8), gguf.GGMLQuantizationType.Q1_0)
    path = rewrite(converted("llama3"), tmp_path / "a.gguf", {}, {"blk.0.ffn_down.weight": tensor})
    assert "blk.0.ffn_down.weight is Q1_0, which is not implemented" in error_of("inspect", path)


def test_a_failed_conversion_leaves_nothing(converted: Converted, tmp_path: Path) -> None:
    tensor = (np.full((64, 96), 1e6, np.float32), gguf.GGMLQuantizationType.F32)
    path = rewrite(converted("llama3"), tmp_path / "a.gguf", {}, {"blk.1.ffn_down.weight": tensor})
    for kind in ["f16", "q4_0"]:
        message = error_of("convert", path, tmp_path / "b.gguf", "--type", kind)
        assert f"blocks.1.down.weight has a value that {kind} cannot hold" in message
    assert "cannot hold q8_0" in error_of("convert", path, tmp_path / "c", "--type", "q8_0")
    assert list(tmp_path.iterdir()) == [path]


def test_random_weights_follow_their_seed_and_run_in_llama_bench(
    converted: Converted, tmp_path: Path
) -> None:
    config = Path(shutil.copy(converted("llama3").parent / "config.json", tmp_path / "shape.json"))
    edit_json(config, hidden_size=256, vocab_size=2000)
    paths = [tmp_path / f"{name}.gguf" for name in "abc"]
    for path, seed in zip(paths, [1, 1, 2], strict=True):
        run("convert", config, path, "--random", "--seed", seed, "--type", "q4_k_m")
    assert paths[0].read_bytes() == paths[1].read_bytes() != paths[2].read_bytes()
    assert values_in(paths[0])["token_embd.weight"].std() == pytest.approx(0.02, rel=0.05)
    assert np.isfinite(ingot_logits(paths[0], IDS)).all()
    flags = ["-p", 4, "-n", 2, "-r", 1, "-t", 1, "-dev", "none"]
    assert "Q4_K - Medium" in llama("bench", "-m", paths[0], *flags)
