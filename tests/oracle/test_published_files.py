"""What makers and llama.cpp's converter publish, where it differs from what is saved today."""

import json
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pytest
import torch
from gguf_support import llama, rewrite, values_in
from safetensors.torch import load_file, save_file
from support import ingot_ids, ingot_logits, run
from test_families import IDS, assert_close, expected_logits
from test_mixed_families import SHALLOW, WIDE, on_devices, with_tokenizer
from test_text_tokenizers import check, write_gguf
from test_unread_input import notes_of
from text_support import ask, family_tokenizer, save
from tokenizers import AddedToken
from transformers import AutoConfig, AutoModelForImageTextToText

from families import LONG_ROPE, STRETCHED, random_model

Saved = Callable[[str], Path]

OLDER_YARN = {"rope_parameters": None, "rope_theta": 500.0}
YARN_SCALING = {key: STRETCHED[key] for key in ("factor", "original_max_position_embeddings")}
LONG_SCALING = {key: LONG_ROPE[key] for key in ("short_factor", "long_factor")}

# Each has the keys that a published config has instead of those that are set to None, or besides.
SPELLINGS: dict[str, dict[str, Any]] = {
    "phi3": OLDER_YARN
    | {"rope_scaling": {"type": "su", **LONG_SCALING}, "partial_rotary_factor": 0.75}
    | {"auto_map": {"AutoConfig": "own"}, "lm_head_bias": False, "sliding_window": 262144},
    "smollm3": {"no_rope_layers": None, "layer_types": None, "max_window_layers": 28},
    "gpt_oss": OLDER_YARN
    | {"rope_scaling": {"rope_type": "yarn", **YARN_SCALING}, "swiglu_limit": 7.0}
    | {"experts_per_token": 2, "initial_context_length": 32},
    "mamba2": {"time_step_limit": [0.0, float("inf")], "rms_norm": True, "norm_before_gate": True},
    "granitemoehybrid": {"layer_types": ["mamba", "attention"], "mamba_d_head": "auto"}
    | {"position_embedding_type": "nope", "normalization_function": "rmsnorm"},
    "nemotron_h_experts": {"layers_block_type": None, "hybrid_override_pattern": "ME*E"}
    | {"num_hidden_layers": 4, "time_step_limit": [0.0, float("inf")], "rope_theta": 1e4},
    "deepseek_v3": OLDER_YARN
    | {"rope_scaling": {"type": "yarn", "mscale": 1.0, "mscale_all_dim": 1.0, **YARN_SCALING}}
    | {"scoring_func": "sigmoid", "topk_method": "noaux_tc", "moe_layer_freq": 1, "ep_size": 1}
    | {"rope_interleave": None, "head_dim": None, "num_nextn_predict_layers": 1},
    "glm4_moe_lite": {"mlp_layer_types": None, "first_k_dense_replace": 1},
    "gemma4_experts": {"per_layer_config": None, "global_head_dim": 32}
    | {"num_global_key_value_heads": 1, "use_bidirectional_attention": "vision"},
}


@pytest.mark.parametrize("variant", SPELLINGS)
def test_a_published_config(saved: Saved, variant: str, tmp_path: Path) -> None:
    path = shutil.copytree(saved(variant), tmp_path / "model") / "config.json"
    config = json.loads(path.read_text()) | SPELLINGS[variant]
    dropped = [key for key, value in SPELLINGS[variant].items() if value is None]
    path.write_text(json.dumps({key: config[key] for key in config if key not in dropped}))
    assert notes_of(path.parent) == ""
    assert_close(ingot_logits(path.parent, IDS), expected_logits(variant))


@pytest.mark.parametrize(
    ("variant", "name"),
    [
        ("deepseek_v3", "model.layers.2.eh_proj.weight"),
        ("gemma4", "model.layers.3.self_attn.k_proj.weight"),
        ("nemotron_h", "mtp.layers.0.enorm.weight"),
    ],
)
def test_spare_tensors(saved: Saved, variant: str, name: str, tmp_path: Path) -> None:
    path = shutil.copytree(saved(variant), tmp_path / "model") / "model.safetensors"
    save_file({**load_file(path), name: torch.ones(4)}, path)
    assert_close(ingot_logits(path.parent, IDS), expected_logits(variant))


PIXTRAL = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "head_dim": 8}
PIXTRAL |= {"num_attention_heads": 2}


@pytest.mark.parametrize(
    ("variant", "model_type", "tower"),
    [
        ("mistral", "mistral3", PIXTRAL),
        ("ministral3", "mistral3", PIXTRAL),
        ("gemma4", "gemma4", PIXTRAL),
    ],
    ids=str,
)
def test_a_text_side(variant: str, model_type: str, tower: Any, tmp_path: Path) -> None:
    text = random_model(variant)
    config = AutoConfig.for_model(
        model_type,
        text_config=text.config.to_dict(),
        vision_config=dict(tower),
        tie_word_embeddings=text.config.tie_word_embeddings,
    )
    whole = AutoModelForImageTextToText.from_config(config)
    whole.model.language_model.load_state_dict(text.model.state_dict())
    whole.lm_head.load_state_dict(text.lm_head.state_dict())
    for is_original in [True, False]:
        whole.save_pretrained(tmp_path, save_original_format=is_original)
        assert notes_of(tmp_path) == ""
        assert_close(ingot_logits(tmp_path, IDS), expected_logits(variant))


def as_older_latent(tensors: dict[str, Any], weights: dict[str, Any]) -> None:
    for layer in range(2):
        tensors[f"blk.{layer}.attn_k_b.weight"] = tensors[f"blk.{layer}.attn_v_b.weight"] = None
        tensors[f"blk.{layer}.attn_kv_b.weight"] = weights[
            f"model.layers.{layer}.self_attn.kv_b_proj.weight"
        ]


def as_older_delta_net(tensors: dict[str, Any], weights: dict[str, Any]) -> None:
    tensors["blk.0.attn_qkv.weight"] = tensors["blk.0.attn_gate.weight"] = None
    tensors["blk.0.ssm_in.weight"] = weights["model.layers.0.linear_attn.in_proj_qkvz.weight"]


def as_joined_experts(tensors: dict[str, Any], weights: dict[str, Any]) -> None:
    for layer in range(4):
        tensors[f"blk.{layer}.ffn_gate_exps.weight"] = tensors[
            f"blk.{layer}.ffn_up_exps.weight"
        ] = None
        tensors[f"blk.{layer}.ffn_gate_up_exps.weight"] = weights[
            f"model.layers.{layer}.experts.gate_up_proj"
        ]


def as_single_experts(tensors: dict[str, Any], _: dict[str, Any]) -> None:
    for name in [it for it in tensors if it.endswith("_exps.weight")]:
        for index, matrix in enumerate(tensors[name]):
            tensors[name.replace("_exps", f".{index}")] = matrix
        tensors[name] = None


@pytest.mark.parametrize(
    ("variant", "change"),
    [
        ("deepseek_v3", as_older_latent),
        ("qwen3_next", as_older_delta_net),
        ("gemma4_experts", as_joined_experts),
        ("mixtral", as_single_experts),
    ],
)
def test_another_layout_of_a_gguf(saved: Saved, variant: str, change: Any, tmp_path: Path) -> None:
    run("convert", saved(variant), tmp_path / "a.gguf")
    tensors: dict[str, Any] = values_in(tmp_path / "a.gguf")
    change(tensors, {name: it.numpy() for name, it in random_model(variant).state_dict().items()})
    typed = {name: None if it is None else (it, None) for name, it in tensors.items()}
    path = rewrite(tmp_path / "a.gguf", tmp_path / "b.gguf", tensors=typed)
    assert_close(ingot_logits(path, IDS), expected_logits(variant))


def test_mistral_s_word_that_yarn_has_no_gain(saved: Saved, tmp_path: Path) -> None:
    run("convert", saved("ministral3"), tmp_path / "a.gguf")
    scaling = {"attn_factor": 1.0, "yarn_log_multiplier": 1.0}
    settings = {f"mistral3.rope.scaling.{key}": value for key, value in scaling.items()}
    path = rewrite(tmp_path / "a.gguf", tmp_path / "b.gguf", settings)
    assert_close(ingot_logits(path, IDS), expected_logits("ministral3"))


ALL_CHOSEN = {"num_experts_per_tok": 6, "top_k_experts": 6, "n_routed_experts": 6}
ALL_CHOSEN |= {"n_group": 1, "topk_group": 1}


@pytest.mark.parametrize(
    ("variant", "on"),
    on_devices(["deepseek_v3"], ["gpt_oss", "granitemoehybrid", "deepseek_v3", "gemma4_experts"]),
)
def test_a_file_from_llama_quantize(variant: str, on: str, tmp_path: Path) -> None:
    """With all experts chosen, rounding cannot send a token to others."""
    known = random_model(variant).config.to_dict()
    changes = {key: value for key, value in (WIDE | ALL_CHOSEN).items() if key in known}
    with_tokenizer(variant, tmp_path, **changes, **SHALLOW.get(variant, {}), initializer_range=0.03)
    run("convert", tmp_path, tmp_path / "whole.gguf")
    llama("quantize", tmp_path / "whole.gguf", tmp_path / "small.gguf", "q8_0")
    run("convert", tmp_path / "small.gguf", tmp_path / "wide", "--type", "f32")
    expected = ingot_logits(tmp_path / "wide", IDS[:12])
    for flags in [[], ["--cached"]]:
        error = ingot_logits(tmp_path / "small.gguf", IDS[:12], on, *flags) - expected
        # The CPU rounds activations to 8 bits.
        limit = 4e-2 if on == "cpu" else 1e-2
        assert np.linalg.norm(error) < limit * np.linalg.norm(expected)


def test_the_vocabulary_of_gemma_4(tmp_path: Path) -> None:
    expected = family_tokenizer("gemma")
    tokens = [expected.id_to_token(index) for index in range(expected.get_vocab_size())]
    file = write_gguf(
        tmp_path / "model.gguf",
        tokens,
        tokenizer_model="gemma4",
        token_merges=[" ".join(it) for it in json.loads(expected.to_str())["model"]["merges"]],
        token_types=[2, 3, 3] + [6] * 256 + [1] * (len(tokens) - 260) + [4],
        bos_token_id=1,
        add_space_prefix=False,
    )
    check(file, expected)


def test_tokens_that_take_spaces_as_phi_s_do(tmp_path: Path) -> None:
    expected = family_tokenizer("llama3")
    expected.add_special_tokens(
        [AddedToken("<left>", lstrip=True), AddedToken("<right>", rstrip=True)]
    )
    ask("convert", model=save(expected, tmp_path), out=tmp_path / "a.gguf")
    text = "the  <left> the <right>\n the"
    assert ingot_ids(tmp_path / "a.gguf", text) == expected.encode(text).ids
