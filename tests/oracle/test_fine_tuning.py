"""`ingot train --from` on examples, with a small chat model."""

import json
import math
import shutil
from pathlib import Path
from typing import Any

import numpy as np
import pytest
import torch
from peft import LoraConfig, PeftModel, get_peft_model
from safetensors.torch import load_file
from support import (
    ROOT,
    error_of,
    ingot_logits,
    largest_difference,
    run,
    run_json,
    torch_logits,
)
from tokenizers import Tokenizer, decoders, models, pre_tokenizers
from transformers import AutoModelForCausalLM, AutoTokenizer, PreTrainedTokenizerFast

from families import VARIANTS, random_model

EXAMPLES = ROOT / "examples/blacksmith.jsonl"
TEMPLATE = (
    "{% for message in messages %}<|start|>{{ message.role }}\n{{ message.content }}<|end|>\n"
    "{% endfor %}{% if add_generation_prompt %}<|start|>assistant\n{% endif %}"
)
IDS = list(range(40, 60))


def save_chat_model(folder: Path, variant: str = "qwen3", template: str | None = TEMPLATE) -> Path:
    """Each byte is a token."""
    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    bytewise = Tokenizer(models.BPE({letter: index for index, letter in enumerate(alphabet)}, []))
    bytewise.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    bytewise.decoder = decoders.ByteLevel()
    bytewise.add_special_tokens(["<|start|>", "<|end|>"])
    tokenizer = PreTrainedTokenizerFast(tokenizer_object=bytewise, eos_token="<|end|>")
    tokenizer.chat_template = template
    tokenizer.save_pretrained(folder)
    settings = {"vocab_size": 258, "eos_token_id": 257, "max_position_embeddings": 128}
    random_model(variant, **settings).save_pretrained(folder)
    return folder


@pytest.fixture(scope="module")
def base(tmp_path_factory: pytest.TempPathFactory) -> Path:
    return save_chat_model(tmp_path_factory.mktemp("base"))


def training(base: Path, out: Path, data: Path = EXAMPLES) -> list[object]:
    return ["train", "--from", base, "--data", data, "--out", out, "--device", "cpu", "--batch", 1]


def said(role: str, content: str, **more: object) -> dict[str, object]:
    return {"role": role, "content": content, **more}


def turn(role: str, content: str) -> str:
    return f"<|start|>{role}\n{content}<|end|>\n"


OPENING = "<|start|>assistant\n"
ASKED = turn("user", "Hé?") + OPENING
DIALOGUE = [said("user", "Hé?"), said("assistant", "No."), said("user", "Why?")]
ASKED_AGAIN = ASKED + "No.<|end|>\n" + turn("user", "Why?") + OPENING


# Each record's text is given in pieces, of which every second one is scored.
@pytest.mark.parametrize(
    ("record", "template", "pieces"),
    [
        (
            {"messages": [*DIALOGUE, said("assistant", "Ça.")]},
            TEMPLATE,
            [ASKED, "No.<|end|>", "\n" + turn("user", "Why?") + OPENING, "Ça.<|end|>"],
        ),
        (
            {"messages": [*DIALOGUE, said("assistant", "Ça.", weight=0)]},
            TEMPLATE,
            [ASKED, "No.<|end|>"],
        ),
        (
            {"prompt": DIALOGUE, "completion": [said("assistant", "So.")]},
            TEMPLATE,
            [ASKED_AGAIN, "So.<|end|>"],
        ),
        ({"prompt": "Hé?", "completion": "No."}, TEMPLATE, [ASKED, "No.<|end|>"]),
        ({"prompt": "Hé?", "completion": " No."}, None, ["Hé?", " No.<|end|>"]),
        ({"text": "Tin, lead.", "messages": None}, TEMPLATE, ["T", "in, lead.<|end|>"]),
    ],
    ids=["messages", "weight", "lists", "pair", "pair without a template", "text"],
)
def test_the_loss_is_that_of_the_scored_tokens_of_each_example_alone(
    tmp_path: Path, record: dict[str, Any], template: str | None, pieces: list[str]
) -> None:
    base = save_chat_model(tmp_path / "base", "lfm2", template)
    data = tmp_path / "data.jsonl"
    data.write_text((json.dumps(record) + "\n") * 4)
    result = run_json(*training(base, tmp_path / "out", data), "--steps", 1, "--lr", 0)

    tokenizer = AutoTokenizer.from_pretrained(base)
    ids: list[int] = []
    labels: list[int] = []
    for index, piece in enumerate(map(tokenizer.encode, pieces)):
        ids += piece
        labels += piece if index % 2 else [-100] * len(piece)
    model = AutoModelForCausalLM.from_pretrained(base)
    expected = model(torch.tensor([ids]), labels=torch.tensor([labels])).loss.item()
    assert result["train_loss"] == pytest.approx(expected, rel=1e-5)
    assert result["best_val_loss"] == pytest.approx(expected, rel=1e-5)


def test_every_layout_of_the_file_is_the_same_data(base: Path, tmp_path: Path) -> None:
    records = [{"text": f'{index} is [not], a "bracket}}\\'} for index in range(6)]
    lines = [json.dumps(record) for record in records]
    layouts = {
        "plain.jsonl": "\n".join(lines),
        "windows.jsonl": "\ufeff\r\n" + "\r\n \r\n".join(lines) + "\r\n\r\n",
        "array.json": "\ufeff" + json.dumps(records, indent=2),
    }
    losses = set()
    for name, text in layouts.items():
        (tmp_path / name).write_bytes(text.encode())
        flags = ["--steps", 2, "--overwrite"]
        result = run_json(*training(base, tmp_path / "out", tmp_path / name), *flags)
        assert result["examples"] == 6
        losses.add(result["train_loss"])
    assert len(losses) == 1


def test_a_bad_record_is_named_by_its_line(base: Path, tmp_path: Path) -> None:
    good = b'{"text": "fine"}'
    messages = {
        b'{"text": "open': "not valid JSON",
        b'{"text": "\xff"}': "UTF-8",
        b'{"question": "?"}': 'needs "messages"',
        b"7": 'needs "messages"',
        b'{"messages": "hi"}': "not a list",
        b'{"messages": [{"from": "human"}]}': 'message 1 has no "role"',
        b'{"messages": [{"role": "assistant", "content": 3}]}': "message 1 has no text",
        b'{"messages": [{"role": "user", "content": "?"}]}': 'role "assistant"',
        b'{"text": ' + b"[" * 10**5: "nested over 64",
    }
    for record, message in messages.items():
        for name, text in [
            ("bad.jsonl", good + b"\n\n" + record + b"\n" + good),
            ("bad.json", b"[\n" + good + b",\n" + record + b",\n" + good + b"]"),
        ]:
            (tmp_path / name).write_bytes(text)
            error = error_of(*training(base, tmp_path / "out", tmp_path / name))
            assert f"{name}:3: " in error
            assert message in error
    assert not (tmp_path / "out").exists()


def test_truncated_examples_are_counted(base: Path, tmp_path: Path) -> None:
    lengths = [(1, 1), (1, 2), (1, 3), (1, 50), (50, 1)]
    records = [{"prompt": "p" * given, "completion": "c" * reply} for given, reply in lengths]
    data = tmp_path / "data.json"
    data.write_text(json.dumps(records))
    result = run(*training(base, tmp_path / "out", data), "--steps", 1, "--context", 32, "--json")
    report = json.loads(result.stdout)
    assert (report["truncated_examples"], report["dropped_examples"]) == (2, 1)
    assert "5 examples: 2 truncated" in result.stderr
    assert "larger --context" in error_of(*training(base, tmp_path / "no", data), "--context", 8)


@pytest.mark.parametrize("variant", VARIANTS)
def test_every_family_learns_an_adapter_that_peft_loads(tmp_path: Path, variant: str) -> None:
    base, out = save_chat_model(tmp_path / "base", variant), tmp_path / "out"
    flags = ["--lora", 4, "--steps", 12, "--lr", 0.02, "--warmup", 0, "--eval-every", 2]
    assert run_json(*training(base, out), *flags)["best_step"] > 2
    model = PeftModel.from_pretrained(AutoModelForCausalLM.from_pretrained(base), out)
    assert (
        largest_difference(
            ingot_logits(base, IDS, "cpu", "--adapter", out), torch_logits(model, IDS)
        )
        < 1e-4
    )
    assert AutoTokenizer.from_pretrained(out).chat_template == TEMPLATE


def test_decoding_applies_the_adapter(base: Path, tmp_path: Path, device: str) -> None:
    torch.manual_seed(0)
    settings = LoraConfig(
        r=8, target_modules=["v_proj", "up_proj", "o_proj"], init_lora_weights=False
    )
    model = get_peft_model(AutoModelForCausalLM.from_pretrained(base), settings)
    model.save_pretrained(tmp_path)
    ids = AutoTokenizer.from_pretrained(base)("Cast in tin.", return_tensors="pt").input_ids
    expected = model.generate(input_ids=ids, max_new_tokens=8, do_sample=False)[0, -8:].tolist()
    flags = ["-n", 8, "--temperature", 0, "--device", device, "--dtype", "f32"]
    result = run_json("run", base, "--adapter", tmp_path, "-p", "Cast in tin.", *flags)
    assert result["ids"] == expected


def test_a_new_adapter_starts_as_in_peft(base: Path, tmp_path: Path) -> None:
    flags = ["--lora", 16, "--lora-targets", "q_proj,mlp", "--freeze", "layers.0,gate_proj"]
    run(*training(base, tmp_path), *flags, "--steps", 1, "--lr", 0)
    weights = load_file(tmp_path / "adapter_model.safetensors")
    assert {name.split("layers.")[1].split(".lora")[0] for name in weights} == {
        "1.self_attn.q_proj",
        "1.mlp.up_proj",
        "1.mlp.down_proj",
    }
    for name, weight in weights.items():
        bound = 0 if "lora_B" in name else weight.shape[1] ** -0.5
        assert weight.abs().max() <= bound
        assert weight.std() == pytest.approx(bound / math.sqrt(3), rel=0.05)


def test_a_lora_run_resumes_exactly_from_the_adapter_alone(base: Path, tmp_path: Path) -> None:
    # An epoch is 32 rows.
    flags = ["--lora", 2, "--accumulate", 6, "--schedule", "constant", "--dropout", 0.1]
    run(*training(base, tmp_path / "whole"), *flags, "--steps", 8)
    halves = [*training(base, tmp_path / "halves"), *flags]
    run(*halves, "--steps", 4)
    resuming = [*halves, "--steps", 8, "--resume"]
    assert "--lora-alpha" in error_of(*resuming, "--lora-alpha", 1)
    other = save_chat_model(tmp_path / "other", "llama3")
    assert "frozen weights" in error_of(*resuming, "--from", other, *flags[2:])
    run(*resuming)

    whole, resumed = (load_file(tmp_path / out / "checkpoint.ingot") for out in ["whole", "halves"])
    assert all(torch.equal(whole[name], resumed[name]) for name in whole)
    assert all("lora" in name for name in whole if name.startswith("model."))
    assert sum(name.startswith("optimizer.mean") for name in whole) == 2 * 7 * 2


def test_a_quantized_base_learns_as_its_values_do(base: Path, tmp_path: Path, device: str) -> None:
    quantized, values = tmp_path / "base.gguf", tmp_path / "values"
    run("convert", base, quantized, "--type", "q4_0")
    run("convert", quantized, values, "--type", "f32")
    flags = ["--lora", 8, "--steps", 3, "--optimizer", "sgd", "--lr", 0.1, "--warmup", 0]
    flags += ["--context", 96, "--eval-tokens", 1, "--dtype", "f32"]
    small = run_json(*training(quantized, tmp_path / "a"), *flags, "--device", device)
    large = run_json(*training(values, tmp_path / "b"), *flags)
    assert small["memory_bytes"] < large["memory_bytes"] or device != "cpu"
    ours, exact = (load_file(tmp_path / out / "adapter_model.safetensors") for out in "ab")
    # The CPU rounds the activations of a quantized product to 8 bits.
    for name, weight in exact.items():
        assert (ours[name] - weight).norm() < 0.05 * weight.norm(), name
    assert AutoTokenizer.from_pretrained(tmp_path / "a").chat_template == TEMPLATE


def test_frozen_weights_do_not_change(base: Path, tmp_path: Path) -> None:
    out = tmp_path / "out"
    run(*training(base, out), "--steps", 2, "--freeze", "embed_tokens,layers.[01].mlp")
    before, after = (load_file(folder / "model.safetensors") for folder in [base, out])
    for name, weight in before.items():
        assert torch.equal(weight, after[name]) == ("embed" in name or ".mlp." in name), name
    assert not any(".up." in name for name in load_file(out / "checkpoint.ingot"))
    assert AutoTokenizer.from_pretrained(out).chat_template == TEMPLATE

    assert '"mpl" matches no' in error_of(*training(base, tmp_path / "no"), "--freeze", "mpl")
    assert "makes an adapter" in error_of(*training(base, out), "--lora", 2, "--overwrite")
    assert "needs --lora" in error_of(*training(base, out), "--rslora", status=2)


def test_embed_pools_the_last_hidden_state(base: Path) -> None:
    ids = AutoTokenizer.from_pretrained(base).encode("Cast in tin.")
    with torch.no_grad():
        model = AutoModelForCausalLM.from_pretrained(base).model
        hidden = model(torch.tensor([ids])).last_hidden_state[0]
    for flags, expected in [
        ([], hidden.mean(0)),
        (["--pooling", "last", "--normalize"], hidden[-1] / hidden[-1].norm()),
    ]:
        result = run_json("embed", base, "-p", "Cast in tin.", "--device", "cpu", *flags)
        assert np.allclose(result["embedding"], expected, atol=1e-5)


def test_the_benchmark_needs_only_a_config(base: Path, tmp_path: Path) -> None:
    config = shutil.copy(base / "config.json", tmp_path)
    flags = ["--config", config, "--context", 16, "--steps", 1, "--device", "cpu"]
    report = run_json("bench", "train", *flags, "--lora", 2)
    weights = load_file(base / "model.safetensors")
    sides = sum(sum(w.shape) for name, w in weights.items() if name.endswith("_proj.weight"))
    assert report["parameters"] == sum(w.numel() for w in weights.values()) + 2 * sides
