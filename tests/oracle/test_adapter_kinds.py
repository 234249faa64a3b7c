"""DoRA, ranks by layer, the tables, whole modules and new tokens, against PEFT and llama.cpp."""

import pytest
import torch
from gguf_support import llama_last_logits
from peft import LoraConfig, PeftModel, get_peft_model, get_peft_model_state_dict
from safetensors.torch import load_file
from support import (
    error_of,
    ingot_logits,
    largest_difference,
    random_gpt2,
    run,
    run_json,
    torch_logits,
)
from test_fine_tuning import IDS, save_chat_model, training
from test_objectives import ONE_PLAIN_STEP
from test_records import write
from transformers import AutoModelForCausalLM, AutoTokenizer

TABLES = ["embed_tokens", "lm_head"]
# The settings in PEFT, and the flags that make such an adapter.
KINDS = {
    "dora": ({"use_dora": True}, ["--dora"]),
    "ranks": (
        {"rank_pattern": {"q_proj": 2, r"layers\.1\.mlp\..*": 8}, "alpha_pattern": {"v_proj": 3}},
        ["--lora-ranks", "q_proj=2,layers.1.mlp=8"],
    ),
    "tables": (
        {"target_modules": ["q_proj", *TABLES]},
        ["--lora-targets", "all-linear,embed_tokens,lm_head"],
    ),
    "whole": (
        {"modules_to_save": ["input_layernorm", *TABLES]},
        ["--modules-to-save", "input_layernorm,embed_tokens,lm_head"],
    ),
}
TEXT = "Cast it in tin, not lead."


def peft_adapter(base, folder, **settings):
    torch.manual_seed(1)
    settings = {"r": 4, "lora_alpha": 2, "target_modules": "all-linear", **settings}
    model = get_peft_model(AutoModelForCausalLM.from_pretrained(base), LoraConfig(**settings))
    with torch.no_grad():
        for parameter in model.parameters():
            if parameter.requires_grad:
                parameter += 0.05 * torch.randn_like(parameter)
    model.save_pretrained(folder)
    return model


def check_logits(base, adapter, model, ids=IDS, device="cpu"):
    """In one pass, token by token, and merged."""
    expected = torch_logits(model, ids)
    assert largest_difference(ingot_logits(adapter, ids, device), expected) < 1e-4
    assert (
        largest_difference(
            ingot_logits(base, ids, device, "--adapter", adapter, "--cached"), expected
        )
        < 2e-3
    )
    merged = adapter.with_name("merged")
    run("convert", base, merged, "--adapter", adapter)
    assert (
        largest_difference(
            torch_logits(AutoModelForCausalLM.from_pretrained(merged), ids), expected
        )
        < 1e-4
    )


def check_gradients(base, tmp_path, model, device="cpu"):
    data = write(tmp_path / "data.jsonl", [{"text": TEXT}] * 2)
    flags = [
        "--adapter",
        tmp_path / "adapter",
        "--device",
        device,
        "--dtype",
        "f32",
        "--context",
        32,
    ]
    run(*training(base, tmp_path / "out", data), *flags, *ONE_PLAIN_STEP)
    ids = torch.tensor([AutoTokenizer.from_pretrained(base).encode(TEXT + "<|end|>")])
    model(ids, labels=ids).loss.backward()
    before = {
        k: v.clone()
        for k, v in get_peft_model_state_dict(model, save_embedding_layers=False).items()
    }
    torch.optim.SGD([it for it in model.parameters() if it.requires_grad], 1).step()
    ours = PeftModel.from_pretrained(AutoModelForCausalLM.from_pretrained(base), tmp_path / "out")
    after = get_peft_model_state_dict(ours, save_embedding_layers=False)
    for name, weight in get_peft_model_state_dict(model, save_embedding_layers=False).items():
        assert (after[name] - weight).norm() <= 1e-3 * (before[name] - weight).norm(), name


@pytest.mark.parametrize("kind", KINDS)
def test_peft_s_adapter_gives_its_logits_and_gradients(tmp_path, kind, device):
    base = save_chat_model(tmp_path / "base", "qwen2" if kind == "dora" else "qwen3")
    model = peft_adapter(base, tmp_path / "adapter", **KINDS[kind][0])
    check_logits(base, tmp_path / "adapter", model, device=device)
    check_gradients(base, tmp_path, model, device)


@pytest.mark.parametrize(
    ("variant", "kind"),
    [
        *(("llama3", kind) for kind in KINDS),
        ("gemma3", "tables"),
        ("gemma3", "whole"),
        ("phi3", "dora"),
    ],
)
def test_a_new_adapter_changes_nothing_and_then_peft_loads_it(tmp_path, variant, kind):
    base, out = save_chat_model(tmp_path / "base", variant), tmp_path / "out"
    line = [*training(base, out), "--lora", 4, *KINDS[kind][1], "--warmup", 0, "--overwrite"]
    run(*line, "--steps", 1, "--lr", 0)
    unchanged = ingot_logits(base, IDS)
    assert largest_difference(ingot_logits(out, IDS), unchanged) < 1e-4
    run(*line, "--steps", 3, "--lr", 0.01)
    model = PeftModel.from_pretrained(AutoModelForCausalLM.from_pretrained(base), out)
    assert largest_difference(torch_logits(model, IDS), unchanged) > 0.01
    assert (
        get_peft_model_state_dict(model, save_embedding_layers=False).keys()
        == load_file(out / "adapter_model.safetensors").keys()
    )
    check_logits(base, out, model)


def test_dora_of_transposed_weights(tmp_path):
    random_gpt2().save_pretrained(tmp_path / "base")
    model = peft_adapter(
        tmp_path / "base",
        tmp_path / "adapter",
        use_dora=True,
        fan_in_fan_out=True,
        modules_to_save=["ln_f"],
    )
    check_logits(tmp_path / "base", tmp_path / "adapter", model)


def test_new_tokens_are_learnt_and_go_wherever_the_adapter_does(tmp_path):
    base, out = save_chat_model(tmp_path / "base"), tmp_path / "out"
    data = write(tmp_path / "data.jsonl", [{"text": "a<tin>b<lead>"}] * 4)
    line = [
        *training(base, out, data),
        "--lora",
        2,
        "--add-token",
        "<tin>",
        "--add-token",
        "<lead>",
    ]
    run(*line, "--steps", 20, "--lr", 0.02, "--warmup", 0, "--context", 16)
    tokenizer = AutoTokenizer.from_pretrained(out)
    ids = tokenizer.encode("a<tin>b<lead>")
    assert ids[1::2] == [258, 259]
    larger = AutoModelForCausalLM.from_pretrained(base)
    larger.resize_token_embeddings(len(tokenizer))
    check_logits(base, out, PeftModel.from_pretrained(larger, out), ids)
    run("convert", base, tmp_path / "merged.gguf", "--adapter", out)
    for model in (out, tmp_path / "merged", tmp_path / "merged.gguf"):
        asking = ["run", model, "-p", "a<tin>", "-n", 2, "--temperature", 0, "--device", "cpu"]
        assert run_json(*asking)["ids"] == ids[2:]
    assert "is one already" in error_of(*line, "--add-token", "<|end|>", "--overwrite")


def check_as_gguf(base, adapter, model, folder):
    """Leaves base.gguf and adapter.gguf in the folder."""
    run("convert", base, folder / "base.gguf", "--type", "f32")
    run("convert", adapter, folder / "adapter.gguf")
    ids, logits = llama_last_logits(folder / "base.gguf", TEXT, "--lora", folder / "adapter.gguf")
    expected = torch_logits(model, ids)
    assert largest_difference(logits, expected[-1]) < 1e-3
    ours = ingot_logits(base, ids, "cpu", "--adapter", folder / "adapter.gguf")
    assert largest_difference(ours, expected) < 1e-4


@pytest.mark.parametrize("variant", ["llama3", "phi3"])
def test_llama_cpp_takes_an_adapter_as_a_gguf(tmp_path, variant):
    base, adapter = save_chat_model(tmp_path / "base", variant), tmp_path / "adapter"
    model = peft_adapter(base, adapter, use_rslora=True, rank_pattern={"down_proj": 2})
    check_as_gguf(base, adapter, model, tmp_path)

    assert "would be lost" in error_of("convert", adapter, tmp_path / "base.gguf")
    peft_adapter(base, adapter, use_dora=True)
    assert "is a DoRA" in error_of(
        "convert", base, tmp_path / "no.gguf", "--adapter", adapter, "--no-merge"
    )
    assert "is a DoRA" in error_of("serve", base, "--adapter", f"one={adapter}", "--port", 0)
