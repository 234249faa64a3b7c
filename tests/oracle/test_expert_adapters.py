"""LoRA on a mixture's experts and routers, against PEFT and llama.cpp."""

import pytest
from peft import PeftModel, get_peft_model_state_dict
from safetensors.torch import load_file
from support import error_of, ingot_logits, largest_difference, run
from test_adapter_kinds import check_as_gguf, check_gradients, check_logits, peft_adapter
from test_fine_tuning import IDS, save_chat_model, training
from transformers import AutoModelForCausalLM

BOTH = ["experts.gate_up_proj", "experts.down_proj"]


@pytest.mark.parametrize(
    ("variant", "settings"),
    [
        ("qwen3_moe", {}),  # There "all-linear" takes in the experts and the routers.
        ("qwen3_moe", {"target_modules": [], "target_parameters": BOTH[:1]}),
        ("mixtral", {"target_modules": ["q_proj"], "target_parameters": BOTH[1:]}),
        ("gpt_oss", {"target_parameters": BOTH, "rank_pattern": {"down_proj": 8}, "r": 16}),
    ],
)
def test_peft_s_adapter_gives_its_logits_and_gradients(tmp_path, variant, settings, device):
    base = save_chat_model(tmp_path / "base", variant)
    model = peft_adapter(base, tmp_path / "adapter", **settings)
    check_logits(base, tmp_path / "adapter", model, device=device)
    check_gradients(base, tmp_path, model, device)


@pytest.mark.parametrize(
    "variant",
    [
        "qwen3_5_moe",
        "mixtral",
        "gpt_oss",
        "lfm2_moe",
        "granitemoehybrid",
        "nemotron_h_experts",
        "deepseek_v3",
        "gemma4_experts",
    ],
)
def test_a_new_adapter_changes_nothing_and_then_peft_loads_it(tmp_path, variant):
    base, out = save_chat_model(tmp_path / "base", variant), tmp_path / "out"
    line = [*training(base, out), "--lora", 8, "--lora-targets", "experts,routers"]
    line += ["--warmup", 0, "--overwrite"]
    run(*line, "--steps", 1, "--lr", 0)
    unchanged = ingot_logits(base, IDS)
    assert largest_difference(ingot_logits(out, IDS), unchanged) < 1e-4
    run(*line, "--steps", 3, "--lr", 0.01)
    model = PeftModel.from_pretrained(AutoModelForCausalLM.from_pretrained(base), out)
    saved = load_file(out / "adapter_model.safetensors")
    assert get_peft_model_state_dict(model, save_embedding_layers=False).keys() == saved.keys()
    assert all(it.abs().max() > 0 for it in saved.values())
    check_logits(base, out, model)


def test_llama_cpp_takes_it_as_a_gguf_and_a_choice_of_many_does_not(tmp_path):
    base, adapter = save_chat_model(tmp_path / "base", "qwen3_moe"), tmp_path / "adapter"
    model = peft_adapter(base, adapter)
    check_as_gguf(base, adapter, model, tmp_path)
    assert "experts or routers" in error_of(
        "serve", base, "--adapter", f"one={adapter}", "--port", 0
    )


def test_a_dense_model_has_no_experts(tmp_path):
    line = [*training(save_chat_model(tmp_path / "base"), tmp_path / "out"), "--lora", 2]
    assert "has no experts" in error_of(*line, "--lora-targets", "experts")
