"""The families with recurrences, experts or layers of several kinds, against their references."""

import json
import os
import shutil
from collections.abc import Callable, Iterable
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import pytest
import torch
from gguf import GGUFReader
from gguf_support import llama, llama_last_logits, rewrite, types_in
from peft import LoraConfig, PeftModel, get_peft_model
from serving import serve
from support import (
    BIN_DIR,
    DEVICES,
    edit_json,
    error_of,
    ingot_ids,
    ingot_logits,
    output_of,
    run,
    run_json,
    torch_logits,
)
from test_families import IDS, assert_close, expected_logits, step_without_learning
from test_gguf import PROMPT
from text_support import family_tokenizer, save
from transformers import AutoConfig, AutoModelForCausalLM, AutoModelForImageTextToText
from transformers.models.qwen3_moe.modeling_qwen3_moe import load_balancing_loss_func

from families import MIXED, random_model

USUAL = [variant for variant in MIXED if not variant.endswith("odd")]
# Each has a part, or a way of storing one, that those before it lack. They take the slow tests.
NOVEL = ["qwen3_5", "qwen3_5_moe", "qwen3_moe", "gemma3", "gpt_oss", "granitemoehybrid"]
NOVEL += ["nemotron_h_experts", "deepseek_v3", "gemma4", "gemma4_experts"]
# PEFT 0.21 refuses to adapt the first, and takes the second for the experts.
UNKNOWN_TO_NEWER_PEFT = {"nemotron_h_experts": "out_proj", "deepseek_v3": "mlp"}
TOKENIZERS = {"qwen3_5": "qwen35", "qwen3_5_moe": "qwen35", "gemma3": "gemma"}
TOKENIZERS |= {"gemma4": "gemma", "gemma4_experts": "gemma", "ministral3": "tekken"}
# The families whose folders store a norm's weight less 1.
LESS_ONE = ("qwen3_5", "qwen3_next", "gemma3")

Saved = Callable[[str], Path]


def on_devices(chosen: list[str], variants: Iterable[str] = MIXED) -> list[tuple[str, str]]:
    """Every variant on the CPU and on a real GPU, and only the chosen on a software driver."""
    is_software = "lvp_icd" in os.environ.get("VK_DRIVER_FILES", "")
    return [
        (it, on)
        for it in variants
        for on in DEVICES
        if on == "cpu" or not is_software or it in chosen
    ]


@pytest.mark.parametrize(
    ("variant", "on"),
    on_devices([*NOVEL, "qwen3_5_odd", "qwen3_moe_odd", "gemma3_odd", "ministral3"]),
)
def test_logits_whole_and_token_by_token(saved: Saved, variant: str, on: str) -> None:
    """tests/generate/state_test.cpp compares chunks and batches with the whole."""
    assert_close(ingot_logits(saved(variant), IDS, on), expected_logits(variant))
    assert_close(ingot_logits(saved(variant), IDS, on, "--cached"), expected_logits(variant))


def loss_of(model: Any, **options: Any) -> Any:
    output = model(torch.tensor(IDS).view(2, -1), **options)
    logits = output.logits.flatten(0, 1)
    return torch.nn.functional.cross_entropy(logits, torch.tensor(IDS[::-1])), output


@pytest.mark.parametrize(("variant", "on"), on_devices(NOVEL))
def test_gradients_and_saving(saved: Saved, variant: str, on: str, tmp_path: Path) -> None:
    step_without_learning(saved(variant), tmp_path, on)
    model = random_model(variant).double()
    model.set_experts_implementation("eager")
    loss_of(model)[0].backward()
    gradients = AutoModelForCausalLM.from_pretrained(tmp_path / "gradients").state_dict()
    for name, parameter in model.named_parameters():
        # They were saved as weights.
        is_less_one = "norm" in name and "linear_attn" not in name and variant.startswith(LESS_ONE)
        assert_close(gradients[name].numpy() + is_less_one, parameter.grad.numpy(), name)

    loaded = AutoModelForCausalLM.from_pretrained(tmp_path / "trained")
    assert type(loaded) is type(model)
    assert_close(torch_logits(loaded, IDS), expected_logits(variant))


def test_the_balancing_loss_where_the_config_asks_for_it(tmp_path: Path) -> None:
    model = random_model("qwen3_moe", output_router_logits=True, router_aux_loss_coef=0.5)
    model.save_pretrained(tmp_path / "model")
    (tmp_path / "batches.txt").write_text(" ".join(map(str, [2, 35, 0, *IDS, *IDS[::-1]])))
    line = [BIN_DIR / "oracle_steps", tmp_path, "cpu", "f32", "adamw", "own"]
    ours = [float(word) for word in output_of(*line).split()]
    loss, output = loss_of(model)
    terms = [load_balancing_loss_func((it,), 6, 2) for it in output.router_logits]
    loss = loss + 0.5 * torch.stack(terms).mean()
    loss.backward()
    norm = torch.nn.utils.clip_grad_norm_(model.parameters(), 1e9)
    assert ours == pytest.approx([loss.item(), norm.item()], rel=1e-5)


@pytest.mark.parametrize("variant", MIXED)
def test_a_round_trip_through_gguf(saved: Saved, variant: str, tmp_path: Path) -> None:
    warnings = run("convert", saved(variant), tmp_path / "a.gguf").stderr
    assert ("llama.cpp does not implement" in warnings) == (variant not in USUAL)
    assert_close(ingot_logits(tmp_path / "a.gguf", IDS), expected_logits(variant))
    run("convert", tmp_path / "a.gguf", tmp_path / "back")
    back = AutoModelForCausalLM.from_pretrained(tmp_path / "back")
    assert_close(torch_logits(back, IDS), expected_logits(variant))


def with_tokenizer(variant: str, folder: Path, **changes: Any) -> Any:
    model = random_model(variant, vocab_size=1000, **changes)
    model.save_pretrained(folder)
    template = "{% for it in messages %}<s>{{ it.role }}:{{ it.content }}</s>{% endfor %}"
    template += "{% if add_generation_prompt %}<s>assistant:{% endif %}"
    save(family_tokenizer(TOKENIZERS.get(variant, "qwen2")), folder, chat_template=template)
    return model


@pytest.mark.parametrize("variant", USUAL)
def test_llama_cpp_gives_transformers_logits(variant: str, tmp_path: Path) -> None:
    model = with_tokenizer(variant, tmp_path)
    run("convert", tmp_path, tmp_path / "model.gguf")
    ids, logits = llama_last_logits(tmp_path / "model.gguf", PROMPT)
    assert ids == ingot_ids(tmp_path / "model.gguf", PROMPT)
    expected = torch_logits(model, ids)[-1]
    # llama.cpp looks GELU up in a table of f16.
    limit = 2e-3 if variant.startswith("gemma") else 1e-4
    assert np.abs(logits - expected).max() <= limit * np.abs(expected).max()


# Rows of whole blocks, and recurrent heads of half a block.
WIDE = {"hidden_size": 256, "intermediate_size": 256, "moe_intermediate_size": 256}
WIDE |= {"linear_key_head_dim": 64, "linear_value_head_dim": 64, "linear_num_value_heads": 4}


SHALLOW: dict[str, dict[str, Any]] = {
    "qwen3_5": {"num_hidden_layers": 2, "full_attention_interval": 2},
    "gemma3": {"num_hidden_layers": 2, "sliding_window_pattern": 2},
    # An adapter reaches only its attention.
    "gpt_oss": {"head_dim": 64, "sliding_window": 32},
    "granitemoehybrid": {"logits_scaling": 1.0},
    "gemma4": {},
    "gemma4_experts": {
        "num_hidden_layers": 2,
        "layer_types": ["sliding_attention", "full_attention"],
    },
}


def test_llama_cpp_s_quantized_file_keeps_its_values(tmp_path: Path, device: str) -> None:
    """Its heads are put back in order, also where that cuts through blocks."""
    with_tokenizer("qwen3_5_moe", tmp_path, **WIDE, initializer_range=0.03, num_experts_per_tok=6)
    run("convert", tmp_path, tmp_path / "whole.gguf")
    llama("quantize", tmp_path / "whole.gguf", tmp_path / "small.gguf", "q4_k_m")
    llama("quantize", "--allow-requantize", tmp_path / "small.gguf", tmp_path / "wide.gguf", "f32")
    assert types_in(tmp_path / "small.gguf")["blk.0.ssm_out.weight"] == "Q4_K"
    expected = ingot_logits(tmp_path / "wide.gguf", IDS[:12])
    for flags in [[], ["--cached"]]:
        error = ingot_logits(tmp_path / "small.gguf", IDS[:12], device, *flags) - expected
        # The CPU rounds activations to 8 bits, and those heads are held in 8 bits.
        assert np.linalg.norm(error) < (4e-2 if device == "cpu" else 1e-2) * np.linalg.norm(
            expected
        )


@pytest.mark.parametrize("variant", NOVEL)
def test_a_taught_answer_survives_merging_quantizing_and_serving(
    variant: str, tmp_path: Path
) -> None:
    base, adapter, file = tmp_path / "base", tmp_path / "adapter", tmp_path / "taught.gguf"
    with_tokenizer(
        variant,
        base,
        **WIDE,
        **SHALLOW.get(variant, {"num_hidden_layers": 2}),
        initializer_range=0.05,
    )
    lessons = {"Which Work?": "You may reproduce the Work.", "Which License?": "Version 2004"}
    chats = [
        {"messages": [{"role": "user", "content": q}, {"role": "assistant", "content": a}]}
        for q, a in lessons.items()
    ]
    (tmp_path / "chats.jsonl").write_text("".join(json.dumps(it) + "\n" for it in chats * 10))
    flags = ["--lora", 8, "--steps", 150, "--lr", 3e-3, "--context", 64, "--batch", 1]
    if variant in UNKNOWN_TO_NEWER_PEFT and not version("peft").startswith("0.18."):
        flags += ["--freeze", UNKNOWN_TO_NEWER_PEFT[variant]]
    run(
        "train",
        "--from",
        base,
        "--data",
        tmp_path / "chats.jsonl",
        "--out",
        adapter,
        *flags,
        "--device",
        "cpu",
    )
    peft = PeftModel.from_pretrained(AutoModelForCausalLM.from_pretrained(base), adapter)
    assert_close(ingot_logits(base, IDS, "cpu", "--adapter", adapter), torch_logits(peft, IDS))

    run("convert", base, file, "--adapter", adapter, "--type", "q4_k_m")
    with serve(file) as served:
        for question, answer in lessons.items():
            reply = served.client().chat.completions.create(
                model=served.name,
                messages=[{"role": "user", "content": question}],
                temperature=0,
                max_tokens=20,
            )
            assert reply.choices[0].message.content == answer


@pytest.mark.parametrize("variant", NOVEL)
def test_every_part_can_be_calibrated(variant: str, prose: Path, tmp_path: Path) -> None:
    with_tokenizer(variant, tmp_path)
    (tmp_path / "text.txt").write_text(prose.read_text()[:3000])
    plain, calibrated = tmp_path / "plain.gguf", tmp_path / "calibrated.gguf"
    run("convert", tmp_path, plain, "--type", "q4_1")
    flags = ["--type", "q4_1", "--calibrate", tmp_path / "text.txt", "--device", "cpu"]
    run("convert", tmp_path, calibrated, *flags)
    assert types_in(calibrated) == types_in(plain)
    assert calibrated.read_bytes() != plain.read_bytes()


TOWERS: dict[str, dict[str, Any]] = {
    "qwen3_5": {"depth": 1, "num_heads": 2, "out_hidden_size": 64, "num_position_embeddings": 16},
    "gemma3": {"num_hidden_layers": 1, "num_attention_heads": 2, "image_size": 32},
}


@pytest.mark.parametrize("variant", TOWERS)
def test_the_text_side_of_a_model_that_sees(variant: str, tmp_path: Path) -> None:
    text = random_model(variant)
    tower = {"hidden_size": 16, "intermediate_size": 16, **TOWERS[variant]}
    config = AutoConfig.for_model(
        variant, text_config=text.config.to_dict(), vision_config=tower, mm_tokens_per_image=4
    )
    whole = AutoModelForImageTextToText.from_config(config)
    whole.model.language_model.load_state_dict(text.model.state_dict())
    whole.lm_head.load_state_dict(text.lm_head.state_dict())
    whole.save_pretrained(tmp_path / "whole")
    whole.save_pretrained(tmp_path / "renamed", save_original_format=False)
    for name in ["whole", "renamed"]:
        assert_close(ingot_logits(tmp_path / name, IDS), expected_logits(variant))
    assert "only the text decoder" in run("convert", tmp_path / "whole", tmp_path / "text").stderr
    assert_close(
        torch_logits(AutoModelForCausalLM.from_pretrained(tmp_path / "text"), IDS),
        expected_logits(variant),
    )

    lora = LoraConfig(target_modules=r".*language_model.*\.(q|up)_proj", init_lora_weights=False)
    adapted = get_peft_model(whole, lora)
    adapted.save_pretrained(tmp_path / "adapter")
    ours = ingot_logits(tmp_path / "whole", IDS, "cpu", "--adapter", tmp_path / "adapter")
    assert_close(ours, torch_logits(adapted, IDS))

    # Our adapter has the names of the class that transformers chooses.
    shutil.copy(
        Path(__file__).parents[1] / "fixtures/version-1/run/tokenizer.json", tmp_path / "whole"
    )
    flags = ["--lora", 2, "--steps", 3, "--lr", 0.05, "--context", 8, "--device", "cpu"]
    data = Path(__file__).parents[1] / "fixtures/text.txt"
    run("train", "--from", tmp_path / "whole", "--data", data, "--out", tmp_path / "ours", *flags)
    base = AutoModelForCausalLM.from_pretrained(tmp_path / "whole")
    ours = ingot_logits(tmp_path / "whole", IDS, "cpu", "--adapter", tmp_path / "ours")
    assert_close(ours, torch_logits(PeftModel.from_pretrained(base, tmp_path / "ours"), IDS))
    assert np.abs(ours - expected_logits(variant)).max() > 1e-2


@pytest.mark.parametrize(
    "variant", ["qwen3_moe", "mixtral", "lfm2_moe", "granitemoehybrid", "nemotron_h_experts"]
)
def test_experts_that_are_stored_together(variant: str, tmp_path: Path) -> None:
    random_model(variant).save_pretrained(tmp_path, save_original_format=False)
    assert "experts.down_proj" in run("inspect", tmp_path).stdout
    assert_close(ingot_logits(tmp_path, IDS), expected_logits(variant))


@pytest.mark.parametrize("variant", ["qwen3_next", "phi3"])
def test_peft_s_adapter_of_joined_projections(saved: Saved, variant: str, tmp_path: Path) -> None:
    joined = {"qwen3_next": ["in_proj_qkvz", "in_proj_ba"], "phi3": ["qkv_proj", "gate_up_proj"]}
    lora = LoraConfig(target_modules=joined[variant], init_lora_weights=False)
    adapted = get_peft_model(random_model(variant), lora)
    adapted.save_pretrained(tmp_path)
    for flags in [[], ["--cached"]]:
        ours = ingot_logits(saved(variant), IDS, "cpu", "--adapter", tmp_path, *flags)
        assert_close(ours, torch_logits(adapted, IDS))


def test_long_rope_is_for_contexts_beyond_the_original(saved: Saved) -> None:
    expected = torch_logits(random_model("phi3"), IDS[:16])
    for flags in [[], ["--cached"]]:
        assert_close(ingot_logits(saved("phi3"), IDS[:16], "cpu", *flags), expected)


def test_gemma_as_transformers_4_spells_it(saved: Saved, tmp_path: Path) -> None:
    folder = shutil.copytree(saved("gemma3"), tmp_path / "model")
    older = {"rope_theta": 1e5, "rope_local_base_freq": 100.0, "sliding_window_pattern": 3}
    older |= {"rope_scaling": {"rope_type": "linear", "factor": 8.0}}
    edit_json(folder / "config.json", rope_parameters=None, layer_types=None, **older)
    assert_close(ingot_logits(folder, IDS), expected_logits("gemma3"))


@pytest.mark.parametrize(
    "changes",
    [{"num_hidden_layers": 62, "query_pre_attn_scalar": 16}, {"sliding_window_pattern": 1}],
    ids=["the depth of 27B", "no windows"],
)
def test_what_llama_cpp_assumes_of_gemma(changes: dict[str, Any], tmp_path: Path) -> None:
    model = with_tokenizer("gemma3", tmp_path, **changes)
    file = tmp_path / "model.gguf"
    assert "llama.cpp does not implement" not in run("convert", tmp_path, file).stderr
    ids, logits = llama_last_logits(file, PROMPT)
    expected = torch_logits(model, ids)
    assert np.abs(logits - expected[-1]).max() <= 5e-3 * np.abs(expected[-1]).max()
    assert_close(ingot_logits(file, ids), expected)


def test_gemma_s_unusual_scale_keeps_its_key(saved: Saved, tmp_path: Path) -> None:
    warnings = run("convert", saved("gemma3_odd"), tmp_path / "a.gguf").stderr
    assert "the scale of the queries" in warnings
    assert GGUFReader(tmp_path / "a.gguf").fields["ingot.query_scalar"].contents() == 168


def test_a_gguf_s_multi_token_head_is_passed_over(tmp_path: Path) -> None:
    model = random_model("qwen3_5")
    model.save_pretrained(tmp_path)
    run("convert", tmp_path, tmp_path / "a.gguf")
    settings = {"qwen35.block_count": 5, "qwen35.nextn_predict_layers": 1}
    head = {"blk.4.nextn.enorm.weight": (np.ones(64, np.float32), None)}
    path = rewrite(tmp_path / "a.gguf", tmp_path / "b.gguf", settings, head)
    assert_close(ingot_logits(path, IDS), expected_logits("qwen3_5"))


def test_windows_recurrences_latents_and_shared_keys_need_less_cache(saved: Saved) -> None:
    assert run_json("inspect", saved("gemma3"))["kv_cache_bytes"] == (7 + 7 + 128) * 2 * 32 * 4
    state = 6 * 16 * 16 + 3 * 10 * 16
    assert run_json("inspect", saved("deepseek_v3"))["kv_cache_bytes"] == 2 * 128 * (32 + 8) * 4
    assert run_json("inspect", saved("gemma4"))["kv_cache_bytes"] == (7 * 16 + 128 * 32) * 4 * 4
    assert run_json("inspect", saved("qwen3_5"))["kv_cache_bytes"] == (3 * state + 128 * 128) * 4


@pytest.mark.parametrize(
    ("variant", "changes", "message"),
    [
        ("gemma3", {"final_logit_softcapping": 30.0}, "final_logit_softcapping is 30"),
        ("gemma3", {"use_bidirectional_attention": True}, "is an encoder"),
        ("qwen3_5", {"linear_key_head_dim": 256}, "heads of 1 to 128, not 256"),
        ("qwen3_5", {"linear_num_key_heads": 4}, "6 heads of a recurrence cannot share 4"),
        ("qwen3_5", {"hidden_act": "gelu"}, '"gelu", which is not implemented'),
        ("qwen3_moe", {"num_experts_per_tok": 7}, "cannot choose 7 of 6 experts"),
        ("qwen3_moe", {"moe_intermediate_size": 16}, "experts.0.gate_proj.weight is [32, 64]"),
        ("phi3", {"rope_scaling": {"type": "linear", "factor": 2}}, '"linear", which is not'),
        ("phi3", {"rope_scaling": {"type": "longrope"}}, "short_factor is missing"),
        ("smollm3", {"no_rope_layers": [1]}, "one entry for each layer"),
        ("ministral3", {"rope_parameters": None}, "this family needs it"),
        ("gpt_oss", {"swiglu_limit": 5}, "swiglu_limit is 5"),
        ("mamba2", {"time_step_limit": [0.0, 0.1]}, "time_step_limit is"),
        ("mamba2", {"head_dim": 16}, "should fill a width of 128"),
        ("granitemoehybrid", {"mamba_d_state": 256}, "heads of 1 to 128, not 256"),
        ("nemotron_h", {"mlp_hidden_act": "gelu"}, '"gelu", which is not implemented'),
        ("nemotron_h", {"layers_block_type": None, "hybrid_override_pattern": "MX"}, "letters"),
        ("deepseek_v3", {"scoring_func": "softmax"}, '"softmax", which is not implemented'),
        ("deepseek_v3", {"n_group": 5}, "12 experts cannot form 5 even groups"),
        ("deepseek_v3", {"num_experts_per_tok": 7}, "7 experts from 2 of 4 groups of 3"),
        ("gemma4", {"use_bidirectional_attention": "all"}, '"all", which is not implemented'),
        ("gemma4", {"num_kv_shared_layers": 3}, "no earlier layer of its kind"),
        ("gemma4", {"per_layer_config": {"0": {"head_dim": 8}}}, "may differ, all alike"),
    ],
    ids=str,
)
def test_what_cannot_be_computed_is_named(
    saved: Saved, variant: str, changes: dict[str, Any], message: str, tmp_path: Path
) -> None:
    folder = shutil.copytree(saved(variant), tmp_path / "model")
    edit_json(folder / "config.json", **changes)
    flags = ["--ids", "1", "--out", tmp_path / "out.npy", "--device", "cpu"]
    assert message in error_of("logits", folder, *flags)
